import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { wallClock } from "../charts/clock";
import { type Chart, ChartGrid } from "../charts/line-chart";
import type { Range } from "../charts/scale";
import type { TimeView } from "../charts/time-axis";
import { DAY, epoch, HOUR, inputTimeText, MINUTE } from "../format";
import type { Series, Status } from "../model";
import { setInAddress, useAddress, useAddressNumber, useAddressRange } from "../ui/address";
import { Choice, TimeInput } from "../ui/controls";
import { Empty, Panel } from "../ui/panel";
import { Swatch } from "../ui/tooltip";
import { useScrollToTime } from "../ui/use-scroll-to";
import { get, getAll } from "./api";
import { Loaded } from "./loaded";
import { chartsOf, NODE_METRICS } from "./node-series";
import { useLive } from "./use-live";

const SPANS: [number, string][] = [
  [5 * MINUTE, "5 min"],
  [HOUR, "1 h"],
  [6 * HOUR, "6 h"],
  [DAY, "24 h"],
  [7 * DAY, "7 days"],
];

async function load(
  node: string,
  span: number,
  zoomed: Range | null,
  signal: AbortSignal,
): Promise<{ range: Range; charts: Chart[] }> {
  // The range uses the hub's clock, because the browser's may differ.
  const to = Math.ceil(zoomed?.[1] ?? epoch((await get<Status>("status", {}, signal)).time));
  const from = Math.floor(zoomed?.[0] ?? to - span);
  const series = await getAll<Series>("series", { node, metric: NODE_METRICS, from, to }, signal);
  // A node that began to report minutes ago would otherwise show as a sliver at the right.
  const first = Math.min(to - 1, ...series.map(({ times }) => times[0] ?? to));
  return { range: [zoomed ? from : Math.max(from, first), to], charts: chartsOf(series) };
}

/** All the charts share one legend. Clicking a GPU in it hides the others. */
function GpuCharts({ charts, view }: { charts: Chart[]; view: TimeView }): VNode {
  const [gpu, setGpu] = useAddress("gpu");
  const colours = new Map(charts.flatMap(({ traces }) => traces.map(({ name, colour }) => [name, colour])));
  const only = colours.has(`GPU ${gpu}`) ? `GPU ${gpu}` : null;
  const shown = charts.map((chart) => ({
    ...chart,
    traces: chart.traces.filter(({ name }) => name === (only ?? name)),
  }));
  return (
    <>
      <div class="filters" role="group" aria-label="Show only">
        {[...colours].map(([name, colour]) => (
          <button
            key={name}
            aria-pressed={name === only}
            onClick={() => setGpu(name === only ? "" : name.replace("GPU ", ""))}
          >
            <Swatch colour={colour} />
            {name}
          </button>
        ))}
      </div>
      <ChartGrid charts={shown} view={view} hasLegends={false} />
    </>
  );
}

/** Zooming refetches the series at a finer resolution. */
export function NodeCharts({ node }: { node: string }): VNode {
  const panel = useScrollToTime();
  const span = useAddressNumber("span")[0] || HOUR;
  const [zoomed, zoom] = useAddressRange("zoom");
  const [mark] = useAddressNumber("at");
  const latest = useLive(
    `${span} ${zoomed?.join()}`,
    (signal) => load(node, span, zoomed, signal),
    () => (zoomed ? null : Math.max(5, span / 300)),
  );
  // The charts stay, with their own axis, until the new ones arrive, so that one of them keeps the keyboard's focus.
  const shown = useRef(latest);
  const isLoading = !latest.data && !latest.error;
  if (!isLoading) shown.current = latest;
  const live = shown.current;
  const [from, to] = zoomed ?? live.data?.range ?? [];
  const choose = (seconds: number): void => setInAddress({ span: seconds, zoom: "", at: "" });
  // If one end passes the other, that one moves too, so that either can be typed first.
  const setEnd = (isStart: boolean, text: string): void => {
    const time = epoch(text);
    if (!(time > span) || from === undefined || to === undefined) return;
    if (isStart) zoom([time, to > time ? to : time + span]);
    else zoom([from < time ? from : time - span, time]);
  };
  return (
    <div ref={panel} aria-busy={isLoading}>
      <Panel
        title="Over time"
        hint="Drag to zoom, or pick a GPU to see it alone."
        tools={
          <>
            {zoomed && <button onClick={() => choose(span)}>Reset zoom</button>}
            <Choice label="Period" options={SPANS} value={zoomed ? 0 : span} onChange={choose} />
            <TimeInput
              label="From"
              value={zoomed ? inputTimeText(zoomed[0]) : ""}
              onChange={(text) => setEnd(true, text)}
            />
            <TimeInput
              label="To"
              value={zoomed ? inputTimeText(zoomed[1]) : ""}
              onChange={(text) => setEnd(false, text)}
            />
          </>
        }
      >
        <Loaded live={live}>
          {({ range, charts }) =>
            charts.length === 0 ? (
              <Empty>There are no samples in this period.</Empty>
            ) : (
              <GpuCharts charts={charts} view={{ clock: wallClock, range, zoom, mark }} />
            )
          }
        </Loaded>
      </Panel>
    </div>
  );
}
