import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { seriesColour } from "../charts/colours";
import { ChartGrid } from "../charts/line-chart";
import { bytes, counted, latency, percent, rate, whole } from "../format";
import type { Card, Communication, FunctionFigures, SizeRange } from "../model";
import { Stat } from "../ui/figures";
import { Panel } from "../ui/panel";
import { type Column, figureColumn, SortedTable } from "../ui/sorted-table";
import { TextList } from "../ui/text";
import { Swatch } from "../ui/tooltip";
import { functionColour, ncclChartsOf } from "./timeline-charts";
import { useTimeView } from "./use-time-view";

const COLUMNS: Column<FunctionFigures>[] = [
  {
    title: "Function",
    value: (each) => each.function,
    cell: (each) => (
      <>
        <Swatch colour={functionColour(each.function)} />
        {each.function}
      </>
    ),
  },
  figureColumn("Operations", (each) => each.operations, whole),
  figureColumn("Data", (each) => each.bytes, bytes),
  figureColumn("Latency", (each) => each.latency_s, latency),
  figureColumn("Algorithm bandwidth", (each) => each.algorithm_bytes_per_s, rate),
  figureColumn("Bus bandwidth", (each) => each.bus_bytes_per_s, rate),
];

function sizeText(size: number): string {
  const step = Math.max(0, Math.min(Math.floor(Math.log2(size) / 10), 3));
  return `${size / 1024 ** step}${["", "K", "M", "G"][step]}`;
}

function Sizes({ ranges }: { ranges: SizeRange[] }): VNode | null {
  const total = ranges.reduce((sum, { operations }) => sum + operations, 0);
  if (total === 0) return null;
  const max = Math.max(...ranges.map(({ operations }) => operations));
  const names = ranges.map(({ most_bytes }) => (most_bytes === null ? "more" : sizeText(most_bytes)));
  return (
    <figure class="histogram sizes" aria-label="Message sizes">
      <h3>
        Message sizes <small>upper bound in bytes</small>
      </h3>
      <div class="bins">
        {ranges.map(({ operations }, i) => (
          <div key={i} title={counted(operations, "operation")}>
            {operations > 0 && (
              <>
                <span>{percent(operations / total)}</span>
                <i style={{ height: `${(operations / max) * 80}%`, background: seriesColour(1) }} />
              </>
            )}
          </div>
        ))}
      </div>
      <div class="scale">
        {names.map((name) => (
          <span key={name}>{name}</span>
        ))}
      </div>
    </figure>
  );
}

function Waits({ communication }: { communication: Communication }): VNode {
  const { wait, least_wait, most_wait, step_s = null } = communication;
  return (
    <dl class="stats plain">
      <Stat label="Time inside NCCL" text={percent(wait)} detail="mean across GPUs" ratio={wait} />
      {least_wait && (
        <Stat label="Shortest wait" text={percent(least_wait.wait)} detail={least_wait.gpu} ratio={least_wait.wait} />
      )}
      {most_wait && (
        <Stat label="Longest wait" text={percent(most_wait.wait)} detail={most_wait.gpu} ratio={most_wait.wait} />
      )}
      {step_s !== null && <Stat label="Step time" text={latency(step_s)} detail="median" />}
    </dl>
  );
}

/** Shows what the NCCL plugin measured. Both the card and the diagnosis use it. */
export function CommunicationPanel({ card: { communication, timeline } }: { card: Card }): VNode | null {
  const charts = useMemo(() => ncclChartsOf(timeline, communication?.functions ?? []), [timeline, communication]);
  const { view, isZoomed } = useTimeView(timeline);
  if (!communication) return null;
  const { ranks, functions, message_sizes, notes } = communication;
  return (
    <Panel
      title="NCCL communication"
      hint={`Operations and data are summed over ${counted(ranks, "rank")}. Bandwidth is per rank, as in nccl-tests.`}
      tools={isZoomed && charts.length > 0 && <button onClick={() => view.zoom(null)}>Reset zoom</button>}
    >
      <div class="side-by-side">
        <Waits communication={communication} />
        <Sizes ranges={message_sizes} />
      </div>
      {functions.length > 0 && (
        <SortedTable name="functions" rows={functions} columns={COLUMNS} pageSize={functions.length} />
      )}
      {charts.length > 0 && <ChartGrid charts={charts} view={view} hasLegends={false} />}
      <TextList texts={notes} kind="footnotes" />
    </Panel>
  );
}
