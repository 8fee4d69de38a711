import { useMemo } from "preact/hooks";
import { elapsedClock, sampleClock } from "../charts/clock";
import type { Range } from "../charts/scale";
import { rangeAround, type TimeView, zoomedWithin } from "../charts/time-axis";
import { epoch } from "../format";
import type { Timeline } from "../model";
import { rangeText, setInAddress, useAddressNumber, useAddressRange } from "../ui/address";

function zoom(range: Range | null): void {
  setInAddress(range ? { zoom: rangeText(range) } : { zoom: "", at: "", rows: "", node: "", gpu: "" });
}

/** All the charts of a card zoom together. With `at` in the address, they start around that epoch time. */
export function useTimeView(timeline: Timeline): { view: TimeView; isZoomed: boolean } {
  const [zoomed] = useAddressRange("zoom");
  const [at] = useAddressNumber("at");
  const view = useMemo((): TimeView => {
    const start = timeline.start ? epoch(timeline.start) : null;
    const seconds = Math.max(0, ...timeline.lines.map(({ mean }) => mean.length)) * timeline.step_s;
    const mark = at === null || start === null ? null : Math.max(0, Math.min(at - start, seconds));
    const [from, to] = rangeAround(mark ?? 0);
    const margin = 10 * timeline.step_s;
    return {
      clock: timeline.unit === "sample" ? sampleClock : elapsedClock(start),
      range: zoomedWithin([0, seconds], zoomed ?? (mark === null ? null : [from - margin, to + margin])),
      zoom,
      mark,
    };
  }, [timeline, zoomed, at]);
  return { view, isZoomed: zoomed !== null || at !== null };
}
