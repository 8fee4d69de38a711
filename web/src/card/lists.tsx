import type { VNode } from "preact";
import type { Finding } from "../model";
import { Pager } from "../ui/controls";
import { FindingList } from "../ui/findings";
import { Panel } from "../ui/panel";
import { TextList } from "../ui/text";
import { usePagination } from "../ui/use-pagination";

export function FindingsPanel({ findings }: { findings: Finding[] }): VNode {
  const { shown, paging } = usePagination(findings, 8, "findings");
  return (
    <Panel title="Findings">
      <FindingList findings={shown} />
      <Pager {...paging} />
    </Panel>
  );
}

export function ListPanel({ title, texts }: { title: string; texts: string[] }): VNode | null {
  return texts.length === 0 ? null : (
    <Panel title={title}>
      <TextList texts={texts} />
    </Panel>
  );
}
