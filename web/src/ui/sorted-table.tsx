import type { ComponentChildren, VNode } from "preact";
import { useMemo } from "preact/hooks";
import { type Format, naturalOrder, percent } from "../format";
import type { Figure } from "../model";
import { useAddress } from "./address";
import { Pager } from "./controls";
import { Meter } from "./figures";
import { usePagination } from "./use-pagination";

export interface Column<Row> {
  title: string;
  value: (row: Row) => Figure | string;
  cell: (row: Row) => ComponentChildren;
  kind?: "number" | "metered";
}

export function figureColumn<Row>(title: string, value: (row: Row) => Figure, format: Format = percent): Column<Row> {
  return { title, value, cell: (row) => format(value(row)), kind: "number" };
}

export function meterColumn<Row>(title: string, value: (row: Row) => Figure, colour?: string): Column<Row> {
  return { title, value, cell: (row) => <Meter ratio={value(row)} colour={colour} />, kind: "metered" };
}

function sorted<Row>(rows: Row[], column: Column<Row>, direction: number): Row[] {
  return [...rows].sort((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    // Unmeasured values sort last in both directions.
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return direction * (typeof a === "string" ? naturalOrder(a, String(b)) : a - Number(b));
  });
}

interface Props<Row> {
  /** The address holds the page and the order under this name. */
  name: string;
  rows: Row[];
  columns: Column<Row>[];
  pageSize: number;
  sortBy?: string;
}

/** A sortable, paged table. Columns in which no row has a value are omitted. */
export function SortedTable<Row>({ name, rows, columns, pageSize, sortBy }: Props<Row>): VNode {
  const [chosen, setChosen] = useAddress(`${name}-order`);
  const order = useMemo(
    () => ({ title: chosen.replace(/^-/, "") || sortBy, direction: chosen.startsWith("-") ? -1 : 1 }),
    [chosen, sortBy],
  );
  const filled = useMemo(() => columns.filter(({ value }) => rows.some((row) => value(row) !== null)), [columns, rows]);
  const column = columns.find(({ title }) => title === order.title);
  const ordered = useMemo(() => (column ? sorted(rows, column, order.direction) : rows), [rows, column, order]);
  const { shown, paging, toFirstPage } = usePagination(ordered, pageSize, name);
  const sort = (title: string): void => {
    setChosen(title === order.title && order.direction > 0 ? `-${title}` : title);
    toFirstPage();
  };
  const direction = order.direction > 0 ? "ascending" : "descending";
  return (
    <>
      <div class="scrolls">
        <table>
          <thead>
            <tr>
              {filled.map(({ title, kind }) => (
                <th key={title} class={kind} aria-sort={title === order.title ? direction : undefined}>
                  <button onClick={() => sort(title)}>{title}</button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row, i) => (
              <tr key={i}>
                {filled.map(({ title, kind, cell }) => (
                  <td key={title} class={kind}>
                    {cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <Pager {...paging} />
    </>
  );
}
