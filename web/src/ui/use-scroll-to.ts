import type { RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useAddressNumber } from "./address";

/** Scrolls to the element when a link leads to a time in its charts, unless the person has been on this page before. */
export function useScrollToTime(): RefObject<HTMLDivElement> {
  const element = useRef<HTMLDivElement>(null);
  const [at] = useAddressNumber("at");
  useLayoutEffect(() => {
    if (at === null || history.state !== null) return;
    // The panels above arrive later, and would push the charts out of sight.
    const growth = new ResizeObserver(() => element.current?.scrollIntoView());
    const stop = (): void => growth.disconnect();
    growth.observe(document.body);
    for (const name of USER_INPUT) addEventListener(name, stop, { once: true, passive: true });
    return stop;
  }, [at]);
  return element;
}

export const USER_INPUT = ["wheel", "keydown", "pointerdown"];
