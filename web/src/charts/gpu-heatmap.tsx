import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { joinDots } from "../format";
import type { Figure } from "../model";
import { Reading, Tooltip } from "../ui/tooltip";
import { Brush, partOf, type PlotPoint } from "./brush";
import { ColourKey } from "./colour-key";
import { BUSY_COLOURS } from "./colours";
import type { HeatScale } from "./heat-scales";
import { clamp, linear, type Range } from "./scale";
import { AXIS_HEIGHT, TimeAxis, type TimeView } from "./time-axis";
import { useWidth } from "./use-width";

export interface HeatRow {
  label: string;
  percent: Figure[];
  /** The tooltip shows this. */
  detail?: string;
  /** Marks the row as a culprit. */
  isMarked?: boolean;
}

interface Props {
  scale: HeatScale;
  rows: HeatRow[];
  /** The start time of the first column, on the view's clock. */
  origin?: number;
  step: number;
  view: TimeView;
  /** Zooms in on a range of rows. Omit it if every row is tall enough to read. */
  onRows?: (rows: Range) => void;
  onReset: () => void;
}

export const MAX_READABLE_ROWS = 24;
const MAX_HEIGHT = 384;
const MAX_BANDS = 128;
const MAX_BAND_HEIGHT = 24;
const MIN_RULED_BAND_HEIGHT = 8;
const LABEL_HEIGHT = 16;
const LINE_HEIGHT = 12;
const LETTER_WIDTH = 6.8;

/** A band shows its least busy GPU: a mean would hide one idle GPU among thousands. */
function leastBusy(band: HeatRow[], column: number): { row: HeatRow; percent: number } | null {
  let min = null;
  for (const row of band) {
    const percent = row.percent[column] ?? null;
    if (percent !== null && (min === null || percent < min.percent)) min = { row, percent };
  }
  return min;
}

function paint(canvas: HTMLCanvasElement, bands: HeatRow[][], step: number, range: Range, top: number): void {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  if (!context) return;
  const x = (column: number): number => Math.round(linear(range, [0, canvas.width])(column * step));
  const y = (band: number): number => Math.round((band * canvas.height) / bands.length);
  bands.forEach((band, i) => {
    for (let column = Math.floor(range[0] / step); column * step < range[1]; ++column) {
      const cell = leastBusy(band, column);
      if (!cell) continue; // The hatching behind shows through.
      context.fillStyle = BUSY_COLOURS[clamp(Math.round((cell.percent / top) * 100), [0, 100])] ?? "";
      context.fillRect(x(column), y(i), x(column + 1) - x(column), y(i + 1) - y(i));
    }
  });
}

function shortened(label: string, letters: number): string {
  return label.length > letters ? `…${label.slice(1 - letters)}` : label;
}

/** Picks as many labels as fit: marked rows first, then an even spread. */
function labelsOf(bands: HeatRow[][], bandHeight: number): { i: number; text: string; isMarked: boolean }[] {
  const every = bandHeight >= LABEL_HEIGHT ? 1 : Math.ceil((1.5 * LABEL_HEIGHT) / bandHeight);
  const all = bands.map((band, i) => {
    const marked = band.find(({ isMarked }) => isMarked);
    return { i, text: (marked ?? band[0])?.label ?? "", isMarked: marked !== undefined };
  });
  const placed: typeof all = [];
  for (const label of [...all.filter(({ isMarked }) => isMarked), ...all.filter(({ i }) => i % every === 0)]) {
    if (placed.every(({ i }) => Math.abs(i - label.i) * bandHeight >= LINE_HEIGHT)) placed.push(label);
  }
  return placed;
}

export function GpuHeatmap({
  scale: { name, noun, lowest, top },
  rows,
  origin = 0,
  step,
  view,
  onRows,
  onReset,
}: Props): VNode {
  const [box, width] = useWidth();
  const canvas = useRef<HTMLCanvasElement>(null);
  const [pointer, setPointer] = useState<PlotPoint | null>(null);
  const perBand = Math.ceil(rows.length / MAX_BANDS);
  const bands = useMemo(
    () =>
      Array.from({ length: Math.ceil(rows.length / perBand) }, (_, i) => rows.slice(i * perBand, (i + 1) * perBand)),
    [rows, perBand],
  );
  const bandHeight = Math.min(MAX_BAND_HEIGHT, Math.floor(MAX_HEIGHT / bands.length));
  const height = bandHeight * bands.length;
  const labels = labelsOf(bands, bandHeight);
  const marks = bands.flatMap((band, i) => (band.some(({ isMarked }) => isMarked) ? [(i + 0.5) * bandHeight] : []));
  const letters = Math.min(Math.max(...labels.map(({ text }) => text.length)), Math.floor(width / 3 / LETTER_WIDTH));
  const gap = marks.length > 0 ? 14 : 8;
  const left = Math.round(letters * LETTER_WIDTH) + gap + 2;

  useLayoutEffect(() => {
    if (canvas.current) paint(canvas.current, bands, step, [view.range[0] - origin, view.range[1] - origin], top);
  }, [bands, origin, step, top, view.range, width, left]);

  const select = (across: Range, down: Range): void => {
    const [from, to] = partOf(view.range, across);
    if (across[1] - across[0] < 1) view.zoom([from, Math.max(to, from + 2 * step)]);
    const [first, last] = partOf([0, bands.length], down);
    if (down[1] - down[0] < 1) onRows?.([Math.floor(first) * perBand, Math.ceil(last) * perBand]);
  };
  const band = pointer && bands[Math.min(Math.floor(pointer.y * bands.length), bands.length - 1)];
  const column = pointer ? Math.floor((linear([0, 1], view.range)(pointer.x) - origin) / step) : 0;
  const cell = band && leastBusy(band, column);
  const pointed = cell?.row ?? band?.[0];
  return (
    <figure class="chart heatmap" aria-label={`${name} of each ${noun} over time`}>
      <div ref={box} style={{ height: `${height + AXIS_HEIGHT}px` }}>
        {width > left && (
          <>
            <canvas ref={canvas} style={{ left: `${left}px`, width: `${width - left}px`, height: `${height}px` }} />
            <svg width={width} height={height + AXIS_HEIGHT}>
              {marks.map((y) => (
                <path key={y} class="marked" d={`M${left - 10} ${y - 5}v10l8 -5z`} />
              ))}
              {labels.map(({ i, text, isMarked }) => (
                <text
                  key={i}
                  class={isMarked ? "marked" : undefined}
                  x={left - gap}
                  y={(i + 0.5) * bandHeight + 4}
                  text-anchor="end"
                >
                  {shortened(text, letters)}
                </text>
              ))}
              {bandHeight >= MIN_RULED_BAND_HEIGHT && (
                <path class="between-rows" d={bands.map((_, i) => `M${left} ${i * bandHeight}H${width}`).join("")} />
              )}
              <TimeAxis view={view} across={[left, width]} y={height} />
              <Brush
                across={[left, width]}
                down={[0, height]}
                rows={bands.length}
                selectsRows={onRows !== undefined}
                onHover={setPointer}
                onSelect={select}
                onReset={onReset}
              />
            </svg>
          </>
        )}
      </div>
      <figcaption class="legend">
        <ColourKey
          low={`${name} 0%`}
          high={`${top}%`}
          colours={BUSY_COLOURS.filter((_, percent) => percent % 25 === 0)}
        />
        <span>
          <i class="swatch hatched" />
          no samples
        </span>
        {marks.length > 0 && (
          <span>
            <i class="swatch marked" />
            culprit
          </span>
        )}
        {perBand > 1 && (
          <span>
            Each line shows the {lowest} of {perBand} {noun}s; drag vertically to expand them.
          </span>
        )}
      </figcaption>
      {pointer && band && pointed && (
        <Tooltip at={pointer} title={joinDots(pointed.label, pointed.detail, pointed.isMarked && "culprit")}>
          <p>{view.clock.describe(origin + column * step)}</p>
          <Reading name={name} text={cell ? `${cell.percent}%` : "no samples"} />
          {band.length > 1 && (
            <p>
              The {lowest} of {band.length} {noun}s
            </p>
          )}
        </Tooltip>
      )}
    </figure>
  );
}
