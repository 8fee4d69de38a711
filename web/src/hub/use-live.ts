import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Page } from "../model";
import type { Paging } from "../ui/controls";
import { ApiError, get } from "./api";
import { type Query, setInAddress, useAddress, withQuery } from "../ui/address";

/** After a failure, `data` keeps the last value that was loaded for the same key. */
export interface Live<T> {
  data?: T;
  error?: ApiError;
}

const REFRESH_S = 5;

/**
 * Loads now, whenever `key` changes, and again `refreshAfter` seconds after each answer (never, for null). A hidden
 * tab does not poll.
 */
export function useLive<T>(
  key: string,
  load: (signal: AbortSignal) => Promise<T>,
  refreshAfter: (data: T) => number | null = () => REFRESH_S,
): Live<T> {
  const [live, setLive] = useState<Live<T> & { key?: string }>({});
  const latest = useRef({ load, refreshAfter });
  latest.current = { load, refreshAfter };
  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    let timer = 0;
    const whenVisible = (): void => {
      if (document.hidden) document.addEventListener("visibilitychange", whenVisible, { once: true, signal });
      else void refresh();
    };
    async function refresh(): Promise<void> {
      let wait: number | null = REFRESH_S;
      try {
        const data = await latest.current.load(signal);
        if (!signal.aborted) setLive({ key, data });
        wait = latest.current.refreshAfter(data);
      } catch (thrown) {
        const error = thrown instanceof ApiError ? thrown : new ApiError(0, String(thrown));
        if (!signal.aborted) setLive((last) => ({ key, data: last.key === key ? last.data : undefined, error }));
        if (error.status === 400 || error.status === 401) wait = null; // A retry cannot succeed.
      }
      if (wait !== null && !signal.aborted) timer = setTimeout(whenVisible, wait * 1000);
    }
    void refresh();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key]);
  // Data that was loaded for an earlier key must not be shown for this one.
  return live.key === key ? live : {};
}

export function useGet<T>(path: string, query: Query = {}, refreshAfter?: (data: T) => number | null): Live<T> {
  return useLive(withQuery(path, query), (signal) => get<T>(path, query, signal), refreshAfter);
}

/**
 * Loads a list one page at a time. The address holds the cursors of the pages so far under `name`. It returns to the
 * first page whenever the query changes.
 */
export function usePages<T>(path: string, query: Query, name: string): { live: Live<Page<T>>; paging: Paging } {
  const key = withQuery(path, query);
  const [text, setText] = useAddress(name);
  const keyOfCursors = useRef(key);
  useLayoutEffect(() => {
    if (keyOfCursors.current === key) return;
    keyOfCursors.current = key;
    setInAddress({ [name]: "" });
  }, [key, name]);
  const cursors = text && keyOfCursors.current === key ? text.split(",") : [];
  const live = useGet<Page<T>>(path, { ...query, after: cursors.at(-1) });
  const next = live.data?.next;
  const paging = {
    text: `Page ${cursors.length + 1}`,
    previous: cursors.length > 0 ? () => setText(cursors.slice(0, -1).join()) : undefined,
    // A second click before the answer must not add the same page twice.
    next: next ? () => setText([...new Set([...cursors, next])].join()) : undefined,
  };
  return { live, paging };
}
