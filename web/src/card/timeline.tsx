import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { GpuHeatmap, type HeatRow, MAX_READABLE_ROWS } from "../charts/gpu-heatmap";
import { busyScale, waitScale } from "../charts/heat-scales";
import { ChartGrid } from "../charts/line-chart";
import type { TimeView } from "../charts/time-axis";
import { capitalised } from "../format";
import type { Card, GpuCard, Heatmap } from "../model";
import { setInAddress, useAddress, useAddressNumber, useAddressRange } from "../ui/address";
import { Choice } from "../ui/controls";
import { Panel } from "../ui/panel";
import { useScrollToTime } from "../ui/use-scroll-to";
import { chartsOf } from "./timeline-charts";
import { useTimeView } from "./use-time-view";

const NAMES: Record<Heatmap["name"], string> = {
  utilization: "Utilisation",
  sm_active: "SM activity",
  nccl_wait: "Inside NCCL",
};

function rowsOf(heatmap: Heatmap, gpus: GpuCard[], leastBusyFirst: boolean): HeatRow[] {
  const rows = gpus.map((gpu, i) => ({
    label: gpu.label,
    percent: heatmap.percent[i] ?? [],
    mean: gpu[heatmap.name] ?? Number.MAX_VALUE,
  }));
  return leastBusyFirst ? rows.sort((a, b) => a.mean - b.mean) : rows;
}

interface HeatmapProps {
  heatmaps: Heatmap[];
  preferred: Heatmap;
  gpus: GpuCard[];
  view: TimeView;
  isZoomed: boolean;
}

function HeatmapPanel({ heatmaps, preferred, gpus, view, isZoomed }: HeatmapProps): VNode {
  const [name, setName] = useAddress("measure");
  const leastBusyFirst = useAddress("order")[0] === "least";
  const [rowRange, setRowRange] = useAddressRange("rows");
  const [node] = useAddress("node");
  const [index] = useAddressNumber("gpu");
  const heatmap = heatmaps.find((each) => each.name === name) ?? preferred;
  const rows = useMemo(() => {
    const all = rowsOf(heatmap, gpus, leastBusyFirst);
    const linked = gpus
      .filter((gpu) => gpu.node === node && (index ?? gpu.index) === gpu.index)
      .map(({ label }) => label);
    const chosen =
      linked.length > 0 ? all.filter(({ label }) => linked.includes(label)) : all.slice(...(rowRange ?? []));
    return chosen.length > 0 ? chosen : all;
  }, [heatmap, gpus, leastBusyFirst, rowRange, node, index]);
  const scale = useMemo(
    () =>
      heatmap.name === "nccl_wait" ? waitScale(rowsOf(heatmap, gpus, false), "GPU") : busyScale(NAMES[heatmap.name]),
    [heatmap, gpus],
  );
  const isMany = gpus.length > MAX_READABLE_ROWS;
  const first = rowRange?.[0] ?? 0;
  const reset = (): void => view.zoom(null);
  const order = (isLeastFirst: boolean): void => setInAddress({ order: isLeastFirst && "least", rows: "" });
  return (
    <Panel
      title="Each GPU over time"
      hint="Drag to zoom; double-click to reset."
      tools={
        <>
          {(isZoomed || rowRange) && <button onClick={reset}>Reset zoom</button>}
          {isMany && (
            <Choice
              label="Order"
              options={[
                [false, "By name"],
                [true, `${capitalised(scale.lowest)} first`],
              ]}
              value={leastBusyFirst}
              onChange={order}
            />
          )}
          <Choice
            label="Measure"
            options={heatmaps.map((each) => [each.name, NAMES[each.name]])}
            value={heatmap.name}
            onChange={setName}
          />
        </>
      }
    >
      <GpuHeatmap
        scale={scale}
        rows={rows}
        step={heatmap.step_s}
        view={view}
        onRows={isMany ? ([from, to]) => setRowRange([first + from, first + to]) : undefined}
        onReset={reset}
      />
    </Panel>
  );
}

/** Shows the heatmap and the charts, which zoom together. */
export function TimelinePanels({ card: { timeline, gpus, summary } }: { card: Card }): VNode | null {
  const top = useScrollToTime();
  const charts = useMemo(() => chartsOf(timeline, summary.memory_total_mib), [timeline, summary]);
  const { view, isZoomed } = useTimeView(timeline);
  if (charts.length === 0) return null;

  // Balance uses SM activity where available, since a waiting GPU reports full utilisation. Show that measure first.
  const preferred = timeline.heatmaps.find(({ name }) => name === summary.balance_source) ?? timeline.heatmaps[0];
  const what = gpus.length > 1 ? "Lines show the mean across GPUs, and bands the minimum and maximum. " : "";
  const axis = timeline.unit === "sample" ? "The input has no timestamps, so the axis counts samples. " : "";
  return (
    <div class="stack" ref={top}>
      {preferred && gpus.length > 0 && (
        <HeatmapPanel heatmaps={timeline.heatmaps} preferred={preferred} gpus={gpus} view={view} isZoomed={isZoomed} />
      )}
      <Panel
        title="Over time"
        hint={`${what}${axis}Drag to zoom.`}
        tools={isZoomed && <button onClick={() => view.zoom(null)}>Reset zoom</button>}
      >
        <ChartGrid charts={charts} view={view} />
      </Panel>
    </div>
  );
}
