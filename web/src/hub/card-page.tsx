import type { VNode } from "preact";
import { CardView } from "../card/card";
import type { Card } from "../model";
import { Loaded } from "./loaded";
import { cardRefresh } from "./refresh";
import type { Query } from "../ui/address";
import { useGet } from "./use-live";

export function CardPage({ path, query }: { path: string; query: Query }): VNode {
  return <Loaded live={useGet<Card>(path, query, cardRefresh)}>{(card) => <CardView card={card} />}</Loaded>;
}
