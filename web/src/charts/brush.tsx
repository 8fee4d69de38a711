import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Pointer } from "../ui/tooltip";
import { clamp, type Range } from "./scale";

/** Where the pointer is, with `x` and `y` as fractions of the plot from its top left. */
export interface Spot extends Pointer {
  x: number;
  y: number;
}

interface Props {
  across: Range;
  down: Range;
  selectsRows?: boolean;
  onHover: (spot: Spot | null) => void;
  /** A direction in which the pointer barely moved is selected whole. */
  onSelect: (across: Range, down: Range) => void;
  onReset: () => void;
}

const WHOLE: Range = [0, 1];
const LEAST_DRAG = 8;

function spotOf({ currentTarget, clientX, clientY }: PointerEvent): Spot {
  const { left, top, width, height } = (currentTarget as Element).getBoundingClientRect();
  return { clientX, clientY, x: clamp((clientX - left) / width, WHOLE), y: clamp((clientY - top) / height, WHOLE) };
}

function dragged(from: number, to: number, pixels: number): Range {
  return Math.abs(to - from) * pixels < LEAST_DRAG ? WHOLE : [Math.min(from, to), Math.max(from, to)];
}

/** Lies over a plot: hover to read, drag to zoom, double-click to go back. */
export function Brush({ across, down, selectsRows = false, onHover, onSelect, onReset }: Props): VNode {
  const [drag, setDrag] = useState<{ from: Spot; to: Spot } | null>(null);
  const [width, height] = [across[1] - across[0], down[1] - down[0]];
  const columns = drag ? dragged(drag.from.x, drag.to.x, width) : WHOLE;
  const rows = drag && selectsRows ? dragged(drag.from.y, drag.to.y, height) : WHOLE;
  const isSelecting = columns !== WHOLE || rows !== WHOLE;
  return (
    <g transform={`translate(${across[0]} ${down[0]})`}>
      {isSelecting && (
        <rect
          class="selection"
          x={columns[0] * width}
          y={rows[0] * height}
          width={(columns[1] - columns[0]) * width}
          height={(rows[1] - rows[0]) * height}
        />
      )}
      <rect
        class="brush"
        width={width}
        height={height}
        onPointerDown={(event) => {
          onHover(spotOf(event));
          if (event.button !== 0) return;
          event.currentTarget.setPointerCapture(event.pointerId);
          setDrag({ from: spotOf(event), to: spotOf(event) });
        }}
        onPointerMove={(event) => {
          onHover(spotOf(event));
          if (drag) setDrag({ from: drag.from, to: spotOf(event) });
        }}
        onPointerUp={() => {
          if (isSelecting) onSelect(columns, rows);
          setDrag(null);
        }}
        onPointerCancel={() => setDrag(null)}
        onPointerLeave={() => onHover(null)}
        onDblClick={onReset}
      />
    </g>
  );
}

/** The part of `range` between two fractions of it. */
export function partOf([from, to]: Range, [start, end]: Range): Range {
  return [from + start * (to - from), from + end * (to - from)];
}
