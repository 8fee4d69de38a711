import type { VNode } from "preact";
import { epoch, joinDots, whole } from "../format";
import type { Drop, Drops, Endpoint } from "../model";
import { commaSeparated, JobLink, NodeLink } from "../ui/links";
import { Empty, Panel } from "../ui/panel";
import { type Column, SortedTable } from "../ui/sorted-table";
import { TextList, Time } from "../ui/text";

const portName = (name: string, index: number): string | null => name || (index > 0 ? `ifIndex ${index}` : null);

function textColumn(title: string, value: (drop: Drop) => string | null): Column<Drop> {
  return { title, value, cell: value };
}

function endColumn(title: string, end: (drop: Drop) => Endpoint): Column<Drop> {
  const cell = (drop: Drop): VNode => {
    const { node, port, address } = end(drop);
    return node ? (
      <span title={address}>
        <NodeLink name={node} /> {port}
      </span>
    ) : (
      <>{address}</>
    );
  };
  return { title, value: (drop) => end(drop).node || end(drop).address || null, cell };
}

function Owner({ end: { jobs, match, pid, process, gpus } }: { end: Endpoint }): VNode {
  return (
    <>
      {commaSeparated(jobs.map((id) => <JobLink key={id} id={id} />))}{" "}
      <span class="hint">
        {joinDots(
          match === "node" && "matched by node only",
          pid !== null && `${process} (pid ${pid})`,
          gpus.length > 0 && `GPU ${gpus.join(", ")}`,
        )}
      </span>
    </>
  );
}

const COLUMNS: Column<Drop>[] = [
  {
    title: "Packets",
    value: ({ packets }) => packets,
    cell: (drop) => `${drop.lower_bound ? "≥ " : ""}${whole(drop.packets)}`,
    kind: "number",
  },
  textColumn("Switch", (drop) => drop.switch),
  textColumn("Ingress", (drop) => portName(drop.input_port, drop.input)),
  textColumn("Egress", (drop) => portName(drop.output_port, drop.output)),
  textColumn("Reason", ({ reason }) => reason.replaceAll("_", " ")),
  endColumn("From", ({ source }) => source),
  endColumn("To", ({ destination }) => destination),
  { title: "QP", value: ({ qp }) => qp, cell: ({ qp }) => qp, kind: "number" },
  {
    title: "Job",
    value: ({ destination }) => destination.jobs[0] ?? destination.process,
    cell: (drop) => <Owner end={drop.destination} />,
  },
  { title: "Last seen", value: (drop) => epoch(drop.last_seen), cell: (drop) => <Time iso={drop.last_seen} /> },
];

export function DropsPanel({ drops: { drops, notes, lower_bound } }: { drops: Drops }): VNode {
  const bound = lower_bound ? ["Counts marked ≥ are lower bounds: the switch rate-limits its drop notifications."] : [];
  return (
    <Panel title="Dropped packets" hint="What the switches reported in the last hour, by port, reason and flow.">
      {drops.length > 0 ? (
        <SortedTable name="drops" rows={drops} columns={COLUMNS} pageSize={10} />
      ) : (
        <Empty>No switch reported a drop.</Empty>
      )}
      <TextList texts={[...bound, ...notes]} kind="footnotes" />
    </Panel>
  );
}
