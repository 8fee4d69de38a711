import type { VNode } from "preact";
import type { Card } from "../model/card";
import type { Finding } from "../model/common";
import { Pager } from "../ui/controls";
import { FindingList } from "../ui/findings";
import { Panel } from "../ui/panel";
import { Sentences } from "../ui/text";
import { useSlice } from "../ui/use-slice";
import { ActivityPanel } from "./activity";
import { ComparisonPanel } from "./comparison";
import { GpuPanel } from "./gpus";
import { KeyFigures } from "./key-figures";
import { Lead } from "./lead";
import { RooflinePanel } from "./roofline";
import { RunsPanel } from "./runs";
import { TimelinePanels } from "./timeline";

function FindingsPanel({ findings }: { findings: Finding[] }): VNode {
  const { shown, paging } = useSlice(findings, 8);
  return (
    <Panel title="Findings">
      <FindingList findings={shown} />
      <Pager {...paging} />
    </Panel>
  );
}

function ListPanel({ title, texts }: { title: string; texts: string[] }): VNode | null {
  return texts.length === 0 ? null : (
    <Panel title={title}>
      <Sentences texts={texts} />
    </Panel>
  );
}

/** The one renderer of report cards, for the hub's page and the HTML file. A panel with no data is left out. */
export function CardView({ card }: { card: Card }): VNode {
  return (
    <article class="stack">
      <Lead card={card} />
      {card.kind === "comparison" ? <ComparisonPanel card={card} /> : <KeyFigures summary={card.summary} />}
      {card.findings.length > 0 && <FindingsPanel findings={card.findings} />}
      {card.kind === "workflow" && <RunsPanel runs={card.runs} />}
      {card.roofline.pipes.length > 0 && <RooflinePanel roofline={card.roofline} />}
      <TimelinePanels card={card} />
      {card.gpus.length > 0 && <GpuPanel gpus={card.gpus} summary={card.summary} />}
      <ActivityPanel activity={card.activity} />
      <div class="side-by-side">
        <ListPanel title="Not measured" texts={card.not_measured} />
        <ListPanel title="Notes" texts={card.notes} />
      </div>
    </article>
  );
}
