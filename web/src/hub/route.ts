import { useLayoutEffect, useState } from "preact/hooks";
import { rangeText, setInAddress, splitAddress, withQuery } from "../ui/address";
import { rangeAround } from "../charts/time-axis";
import type { Place } from "../ui/links";
import { storeToken } from "./token";

export interface Route {
  /** "#/jobs/12/why" has the section "jobs", the name "12" and the part "why". */
  section: string;
  name: string;
  part: string;
  query: URLSearchParams;
  /** This counts navigations, so that a page resets even when only its query changed. */
  navigation: number;
}

export const nodeHref = (name: string): string => `#/nodes/${encodeURIComponent(name)}`;
export const jobHref = (id: string, attempt?: number): string =>
  withQuery(`#/jobs/${encodeURIComponent(id)}`, { attempt });
export const silenceHref = (node: string | null, finding?: string): string =>
  withQuery("#/silences", { node, finding });
export const jobPath = (id: string, part: string): string => `jobs/${encodeURIComponent(id)}/${part}`;
export const whyHref = (id: string, attempt?: number): string => withQuery(`#/${jobPath(id, "why")}`, { attempt });
export const goodputHref = (id: string, attempt?: number): string =>
  withQuery(`#/${jobPath(id, "goodput")}`, { attempt });

export function nodeChartHref(time: number, { node, gpu }: Place): string | undefined {
  const at = Math.floor(time);
  return node ? withQuery(nodeHref(node), { gpu, at, zoom: rangeText(rangeAround(at)) }) : undefined;
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

let navigations = 0;

function readAddress(): Route {
  const [path, query] = splitAddress();
  const token = query.get("token");
  if (token !== null) {
    // The token is removed from the URL, so that it is not bookmarked or shared by accident.
    storeToken(token);
    setInAddress({ token: "" });
  }
  const [, section = "", name = "", part = ""] = path.split("/");
  return { section, name: decoded(name), part, query, navigation: ++navigations };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(readAddress);
  useLayoutEffect(() => {
    const follow = (): void => setRoute(readAddress());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
