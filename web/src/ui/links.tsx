import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext } from "preact/hooks";
import type { Rule } from "../model";

/** Where something happened. `gpu` is the GPU's index on its node. */
export interface Place {
  node?: string | null;
  gpu?: number | null;
}

/** The links and runbooks that the hub's page provides. A card in an HTML file has none of them. */
export interface HubLinks {
  nodeHref?: (name: string) => string;
  jobHref?: (id: string, attempt?: number) => string;
  whyHref?: (id: string, attempt?: number) => string;
  goodputHref?: (id: string, attempt?: number) => string;
  silenceHref?: (node: string | null, finding?: string) => string;
  /** The chart of a place at a time, in epoch seconds. */
  chartHref?: (time: number, place: Place) => string | undefined;
  rules?: Map<string, Rule>;
}

export const HubLinksContext = createContext<HubLinks>({});

export function NodeLink({ name, children }: { name: string; children?: ComponentChildren }): VNode {
  const { nodeHref } = useContext(HubLinksContext);
  return nodeHref && name ? <a href={nodeHref(name)}>{children ?? name}</a> : <>{children ?? name}</>;
}

interface JobLinkProps {
  id: string;
  attempt?: number;
  children?: ComponentChildren;
}

export function JobLink({ id, attempt, children }: JobLinkProps): VNode {
  const { jobHref } = useContext(HubLinksContext);
  return jobHref ? <a href={jobHref(id, attempt)}>{children ?? id}</a> : <>{children ?? id}</>;
}

export function commaSeparated(items: VNode[]): ComponentChildren {
  return items.length === 0 ? null : items.flatMap((item, i) => (i === 0 ? [item] : [", ", item]));
}
