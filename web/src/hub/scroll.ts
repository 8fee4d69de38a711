// The browser cannot restore the scroll position itself, because a page has no height until its data arrives.
import { useLayoutEffect } from "preact/hooks";
import { USER_INPUT } from "../ui/use-scroll-to";

const SAVE_DELAY_MS = 200;

/** Saves the position in the history's entry, and returns to it when that entry is shown again. */
export function useScrollMemory(navigation: number): void {
  useLayoutEffect(() => {
    history.scrollRestoration = "manual";
    const stop = new AbortController();
    const { signal } = stop;
    const wanted = (history.state as { scroll?: number } | null)?.scroll ?? 0;
    let isRestoring = wanted > 0;
    const growth = new ResizeObserver(() => isRestoring && scrollTo(0, wanted));
    growth.observe(document.body);
    scrollTo(0, wanted);
    for (const name of USER_INPUT) addEventListener(name, () => (isRestoring = false), { signal, passive: true });

    let timer = 0;
    const save = (): void => {
      if (!isRestoring) history.replaceState({ scroll: scrollY }, "");
    };
    const saveSoon = (): void => {
      if (Math.abs(scrollY - wanted) < 1) isRestoring = false;
      clearTimeout(timer);
      timer = setTimeout(save, SAVE_DELAY_MS);
    };
    addEventListener("scroll", saveSoon, { signal });
    addEventListener("click", save, { signal, capture: true });
    return () => {
      stop.abort();
      growth.disconnect();
      clearTimeout(timer);
    };
  }, [navigation]);
}
