// Keeps the view in the address, so that it survives a reload and the Back button, and can be shared.
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { Range } from "../charts/scale";

export type Query = Record<string, string | number | boolean | null | undefined>;

/** Appends the query to `path`, omitting empty values. */
export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const text = given.map(([key, value]) => `${key}=${encodeURIComponent(String(value))}`).join("&");
  return text ? `${path}?${text.replaceAll("%2C", ",")}` : path;
}

export function splitAddress(): [path: string, query: URLSearchParams] {
  const [path = "", ...rest] = location.hash.split("?");
  return [path || "#/", new URLSearchParams(rest.join("?"))];
}

const listeners = new Set<() => void>();

/** Changes the address without leaving the page or adding to the history. An empty value removes its key. */
export function setInAddress(changes: Query): void {
  const [path, query] = splitAddress();
  history.replaceState(history.state, "", withQuery(path, { ...Object.fromEntries(query), ...changes }));
  for (const listener of listeners) listener();
}

/** State that lives in the address. Components that use the same key share it. */
export function useAddress(key: string): [string, (value: string) => void] {
  const read = (): string => splitAddress()[1].get(key) ?? "";
  const [, rerender] = useState(read);
  useLayoutEffect(() => {
    const listener = (): void => rerender(splitAddress()[1].get(key) ?? "");
    listeners.add(listener);
    return () => listeners.delete(listener);
  }, [key]);
  return [read(), (value) => setInAddress({ [key]: value })];
}

// A date cannot show a time that is much larger.
const MAX_NUMBER = 1e11;
const isUsable = (value: number): boolean => value >= 0 && value < MAX_NUMBER;

/** Returns null if the key is absent or is not a usable number. */
export function useAddressNumber(key: string): [number | null, (value: number | null) => void] {
  const [text, setText] = useAddress(key);
  return [text && isUsable(Number(text)) ? Number(text) : null, (value) => setText(String(value ?? ""))];
}

export function rangeText(range: Range | null): string {
  return range?.map((end) => Number(end.toFixed(3))).join() ?? "";
}

export function useAddressRange(key: string): [Range | null, (range: Range | null) => void] {
  const [text] = useAddress(key);
  return useMemo(() => {
    const [from = NaN, to = NaN] = text.split(",").map(Number);
    const range: Range | null = isUsable(from) && isUsable(to) && to - from >= 0.001 ? [from, to] : null;
    return [range, (next) => setInAddress({ [key]: rangeText(next) })];
  }, [key, text]);
}
