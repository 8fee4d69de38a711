import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { elapsedClock, wallClock } from "../charts/clock";
import { GpuHeatmap, type HeatRow, MAX_READABLE_ROWS } from "../charts/gpu-heatmap";
import { waitScale } from "../charts/heat-scales";
import { type TimeView, zoomedWithin } from "../charts/time-axis";
import { epoch, joinDots, whole } from "../format";
import type { Diagnosis, WaitRow } from "../model";
import { setInAddress, useAddress, useAddressRange } from "../ui/address";
import { Choice } from "../ui/controls";
import { Panel } from "../ui/panel";

function meanOf({ percent }: HeatRow): number {
  const known = percent.filter((each) => each !== null);
  return known.length > 0 ? known.reduce((sum, each) => sum + each) / known.length : Number.MAX_VALUE;
}

function rowsOf({ waits, culprits }: Diagnosis, leastFirst: boolean): HeatRow[] {
  const blamed = new Set(culprits.map(({ rank }) => rank));
  const rows = waits.rows.map(({ rank, node, gpu, percent }: WaitRow) => ({
    label: `rank ${rank}`,
    detail: joinDots(node, gpu !== null && `GPU ${gpu}`),
    isMarked: blamed.has(rank),
    percent,
  }));
  return leastFirst ? rows.sort((a, b) => meanOf(a) - meanOf(b)) : rows;
}

export function WaitsPanel({ diagnosis }: { diagnosis: Diagnosis }): VNode | null {
  const { waits, ranks } = diagnosis;
  // The zoom is in absolute time, so that it stays on the same period as new data arrives.
  const [zoomed, zoom] = useAddressRange("waits");
  const [rowRange, setRowRange] = useAddressRange("ranks");
  const leastFirst = useAddress("order")[0] === "least";
  const all = useMemo(() => rowsOf(diagnosis, leastFirst), [diagnosis, leastFirst]);
  const rows = useMemo(
    () => (rowRange && rowRange[0] < all.length ? all.slice(Math.floor(rowRange[0]), Math.ceil(rowRange[1])) : all),
    [all, rowRange],
  );
  const scale = useMemo(() => waitScale(all, "rank"), [all]);
  const origin = waits.start ? epoch(waits.start) : 0;
  const seconds = Math.max(0, ...all.map(({ percent }) => percent.length)) * waits.step_s;
  const view = useMemo(
    (): TimeView => ({
      clock: waits.start ? wallClock : elapsedClock(null),
      range: zoomedWithin([origin, origin + seconds], zoomed),
      zoom,
    }),
    [waits.start, zoomed, zoom, origin, seconds],
  );
  if (seconds === 0) return null;

  const isMany = all.length > MAX_READABLE_ROWS;
  const first = rowRange?.[0] ?? 0;
  const reset = (): void => setInAddress({ waits: "", ranks: "" });
  const order = (isLeastFirst: boolean): void => setInAddress({ order: isLeastFirst && "least", ranks: "" });
  const part = all.length < ranks ? `Showing ${whole(all.length)} of ${whole(ranks)} ranks. ` : "";
  return (
    <Panel
      title="Each rank's wait over time"
      hint={`The rank that waits least is the one that the others wait for. ${part}Drag to zoom.`}
      tools={
        <>
          {(zoomed ?? rowRange) && <button onClick={reset}>Reset zoom</button>}
          {isMany && (
            <Choice
              label="Order"
              options={[
                [false, "By rank"],
                [true, "Least waiting first"],
              ]}
              value={leastFirst}
              onChange={order}
            />
          )}
        </>
      }
    >
      <GpuHeatmap
        scale={scale}
        rows={rows}
        origin={origin}
        step={waits.step_s}
        view={view}
        onRows={isMany ? ([from, to]) => setRowRange([first + from, first + to]) : undefined}
        onReset={reset}
      />
    </Panel>
  );
}
