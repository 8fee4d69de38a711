import { useLayoutEffect, useState } from "preact/hooks";
import { keepToken } from "./token";

export interface Route {
  /** "#/jobs/12/why" has the section "jobs", the name "12" and the part "why". */
  section: string;
  name: string;
  part: string;
  query: URLSearchParams;
  /** Differs for each navigation, so that a page starts afresh even when only its query changed. */
  visit: number;
}

export type Query = Record<string, string | number | boolean | null | undefined>;

/** Leaves out what is empty. */
export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const text = given.map(([key, value]) => `${key}=${encodeURIComponent(String(value))}`).join("&");
  return text ? `${path}?${text.replaceAll("%2C", ",")}` : path;
}

export const nodeHref = (name: string): string => `#/nodes/${encodeURIComponent(name)}`;
export const jobHref = (id: string, attempt?: number): string =>
  withQuery(`#/jobs/${encodeURIComponent(id)}`, { attempt });
export const jobPath = (id: string, part: string): string => `jobs/${encodeURIComponent(id)}/${part}`;
export const whyHref = (id: string, attempt?: number): string => withQuery(`#/${jobPath(id, "why")}`, { attempt });

function splitAddress(): [path: string, query: URLSearchParams] {
  const [path = "", ...rest] = location.hash.split("?");
  return [path || "#/", new URLSearchParams(rest.join("?"))];
}

/** Changes the address without leaving the page or adding to the history. An empty value removes the key. */
function setInAddress(key: string, value: string): void {
  const [path, query] = splitAddress();
  history.replaceState(null, "", withQuery(path, { ...Object.fromEntries(query), [key]: value }));
}

/** A filter that is kept in the address, for Back and for sharing. */
export function useQueryState(query: URLSearchParams, key: string): [string, (value: string) => void] {
  const [value, setValue] = useState(query.get(key) ?? "");
  const change = (next: string): void => {
    setValue(next);
    setInAddress(key, next);
  };
  return [value, change];
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

let visits = 0;

function readAddress(): Route {
  const [path, query] = splitAddress();
  const token = query.get("token");
  if (token !== null) {
    // Out of the address, so that it is not bookmarked or passed on with it.
    keepToken(token);
    setInAddress("token", "");
  }
  const [, section = "", name = "", part = ""] = path.split("/");
  return { section, name: decoded(name), part, query, visit: ++visits };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(readAddress);
  useLayoutEffect(() => {
    const follow = (): void => {
      setRoute(readAddress());
      scrollTo(0, 0);
    };
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
