import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Pointer } from "../ui/tooltip";
import { clamp, type Range } from "./scale";

/** A pointer position. `x` and `y` are fractions of the plot, from its top left. */
export interface PlotPoint extends Pointer {
  x: number;
  y: number;
}

interface Props {
  across: Range;
  down: Range;
  /** How many rows the up and down keys step through. */
  rows?: number;
  selectsRows?: boolean;
  onHover: (pointer: PlotPoint | null) => void;
  /** If the pointer barely moved along an axis, that whole axis is selected. */
  onSelect: (across: Range, down: Range) => void;
  onReset: () => void;
}

const WHOLE: Range = [0, 1];
const MIN_DRAG_PX = 8;
const KEY_STEPS = 40;
const KEYS_HINT = "Arrow keys read values, Enter zooms in and Escape resets";
const MOVES: Record<string, [x: number, y: number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  Home: [-KEY_STEPS, 0],
  End: [KEY_STEPS, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

function pointOf({ currentTarget, clientX, clientY }: PointerEvent): PlotPoint {
  const { left, top, width, height } = (currentTarget as Element).getBoundingClientRect();
  return { clientX, clientY, x: clamp((clientX - left) / width, WHOLE), y: clamp((clientY - top) / height, WHOLE) };
}

function dragged(from: number, to: number, pixels: number): Range {
  return Math.abs(to - from) * pixels < MIN_DRAG_PX ? WHOLE : [Math.min(from, to), Math.max(from, to)];
}

/** An overlay for a plot: hover to read values, drag to zoom, double-click to reset. Keys do the same. */
export function Brush({
  across,
  down,
  rows: rowCount = 1,
  selectsRows = false,
  onHover,
  onSelect,
  onReset,
}: Props): VNode {
  const [drag, setDrag] = useState<{ from: PlotPoint; to: PlotPoint } | null>(null);
  const [width, height] = [across[1] - across[0], down[1] - down[0]];
  const columns = drag ? dragged(drag.from.x, drag.to.x, width) : WHOLE;
  const rows = drag && selectsRows ? dragged(drag.from.y, drag.to.y, height) : WHOLE;
  const isSelecting = columns !== WHOLE || rows !== WHOLE;
  const cell = useRef({ column: KEY_STEPS / 2, row: 0 });
  const press = (event: KeyboardEvent): void => {
    const [right, below] = MOVES[event.key] ?? [0, 0];
    const column = clamp(cell.current.column + right, [0, KEY_STEPS - 1]);
    const row = clamp(cell.current.row + below, [0, rowCount - 1]);
    const [x, y] = [(column + 0.5) / KEY_STEPS, (row + 0.5) / rowCount];
    const box = (event.currentTarget as Element).getBoundingClientRect();
    cell.current = { column, row };
    if (event.key === "Enter") {
      const middle = clamp(x, [0.25, 0.75]);
      onSelect([middle - 0.25, middle + 0.25], WHOLE);
    } else if (event.key === "Escape") onReset();
    else if (!right && !below) return;
    event.preventDefault();
    onHover(right || below ? { clientX: box.left + x * box.width, clientY: box.top + y * box.height, x, y } : null);
  };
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
        tabindex={0}
        role="application"
        aria-label={KEYS_HINT}
        onKeyDown={press}
        onFocusOut={() => onHover(null)}
        onPointerDown={(event) => {
          onHover(pointOf(event));
          if (event.button !== 0) return;
          event.currentTarget.setPointerCapture(event.pointerId);
          setDrag({ from: pointOf(event), to: pointOf(event) });
        }}
        onPointerMove={(event) => {
          onHover(pointOf(event));
          if (drag) setDrag({ from: drag.from, to: pointOf(event) });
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
