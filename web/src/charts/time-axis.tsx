import type { VNode } from "preact";
import type { Clock } from "./clock";
import { clamp, linear, type Range } from "./scale";

/** The time range that a group of charts shows, so that zooming one zooms all. */
export interface TimeView {
  clock: Clock;
  range: Range;
  /** Null resets the zoom. */
  zoom: (range: Range | null) => void;
  /** A time to point out. */
  mark?: number | null;
}

const AROUND_S = 300;

export const rangeAround = (time: number): Range => [time - AROUND_S, time + AROUND_S];

/** The part of `zoomed` that has data, or all of `whole` if there is none. An address may hold any range. */
export function zoomedWithin(whole: Range, zoomed: Range | null): Range {
  const [from, to] = (zoomed ?? whole).map((end) => clamp(end, whole));
  return from !== undefined && to !== undefined && to > from ? [from, to] : whole;
}

export const AXIS_HEIGHT = 24;
const TICK_SPACING = 76;

export function TimeAxis({ view, across, y }: { view: TimeView; across: Range; y: number }): VNode {
  const x = linear(view.range, across);
  const ticks = view.clock.ticks(view.range, Math.max(2, (across[1] - across[0]) / TICK_SPACING));
  const { mark = null } = view;
  return (
    <g class="axis">
      {mark !== null && mark === clamp(mark, view.range) && <line class="mark" x1={x(mark)} x2={x(mark)} y2={y} />}
      {ticks.map(([time, text]) => (
        <g key={time} transform={`translate(${x(time)} ${y})`}>
          <line y2="4" />
          <text y="17" text-anchor={x(time) > across[1] - 16 ? "end" : "middle"}>
            {text}
          </text>
        </g>
      ))}
    </g>
  );
}
