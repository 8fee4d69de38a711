import type { VNode } from "preact";
import { CardView } from "../card/card";
import type { Card } from "../model/card";
import { Loaded } from "./loaded";
import type { Query } from "./route";
import { useGet } from "./use-live";

// The hub works a running job's card out from all its samples, so a large job's is asked for less often.
function refreshAfter({ final, summary }: Card): number | null {
  return final ? null : Math.min(10 + summary.samples / 100_000, 300);
}

export function CardPage({ path, query }: { path: string; query: Query }): VNode {
  return <Loaded live={useGet<Card>(path, query, refreshAfter)}>{(card) => <CardView card={card} />}</Loaded>;
}
