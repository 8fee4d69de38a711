import type { ComponentChildren, VNode } from "preact";
import { useMemo } from "preact/hooks";

import { DAY, duration, type Format, HOUR, MINUTE, MISSING, number, percent, whole } from "../format";
import type { FleetField, FleetRow, FleetTable, FleetView } from "../model";
import { Facts, Stat } from "../ui/figures";
import { JobLink, NodeLink } from "../ui/links";
import { Empty, Panel } from "../ui/panel";
import { type Column, SortedTable } from "../ui/sorted-table";
import { Prose, TextList, Time } from "../ui/text";

type Cell = FleetRow[string];
type Kind = FleetField["kind"];

const twoDecimals = new Intl.NumberFormat("en-GB", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const amount: Format = (value) => (value === null ? MISSING : twoDecimals.format(value));
const hours: Format = (value) => (value !== null && value > 0 && value < 0.1 ? value.toFixed(4) : amount(value));
const FORMATS: Partial<Record<Kind, Format>> = { count: whole, number, hours, money: amount, ratio: percent };

const TIME_UNITS = Object.entries({ " (days)": DAY, " (hours)": HOUR, " (min)": MINUTE });

// A title that ends in a unit of time marks a duration. It loses that unit, and each value gets one that fits.
function titled({ title, kind }: FleetField): [title: string, format: Format | undefined] {
  const [unit, seconds] = TIME_UNITS.find(([suffix]) => title.endsWith(suffix)) ?? [];
  if (!unit || !seconds) return [title, FORMATS[kind]];
  return [title.slice(0, -unit.length), (value) => duration(value === null ? null : value * seconds)];
}

function shown(kind: Kind, cell: Cell, format = number): ComponentChildren {
  if (cell === null) return MISSING;
  if (typeof cell === "number") return format(cell);
  if (kind === "node") return <NodeLink name={cell} />;
  if (kind === "job") return <JobLink id={cell} />;
  return kind === "time" ? <Time iso={cell} /> : cell;
}

function columnOf(field: FleetField): Column<FleetRow> {
  const [title, format] = titled(field);
  const value = (row: FleetRow): Cell => row[field.key] ?? null;
  return { title, value, cell: (row) => shown(field.kind, value(row), format), kind: format && "number" };
}

// A speed's cell is shaded from 95% of the usual, and fully from 60%.
function shaded(column: Column<FleetRow>): Column<FleetRow> {
  const cell = (row: FleetRow): ComponentChildren => {
    const value = column.value(row);
    if (typeof value !== "number") return column.cell(row);
    const shortfall = Math.min(1, Math.max(0, (0.95 - value) / 0.35));
    return (
      <span class="speed" style={{ "--shortfall": `${Math.round(shortfall * 55)}%` }}>
        {column.cell(row)}
      </span>
    );
  };
  return { ...column, cell };
}

function Figures({ view }: { view: FleetView }): VNode {
  const figures = view.layout.figures.filter(({ key, kind }) => kind !== "exact" && view[key] !== null);
  const stats = figures.flatMap((field) => {
    const [title, format] = titled(field);
    return format ? [<Stat key={field.key} label={title} text={format(view[field.key] as number)} />] : [];
  });
  const facts = figures.filter(({ kind }) => !FORMATS[kind]);
  return (
    <>
      {stats.length > 0 && <dl class="stats plain">{stats}</dl>}
      {facts.length > 0 && (
        <Facts facts={facts.map(({ key, title, kind }) => [title, shown(kind, view[key] as Cell)])} />
      )}
    </>
  );
}

interface TablePanelProps {
  table: FleetTable;
  rows: FleetRow[];
  filter: string;
  save?: (key: string) => void;
}

function TablePanel({ table, rows, filter, save }: TablePanelProps): VNode | null {
  const columns = useMemo(() => {
    const all = table.columns.filter(({ kind }) => kind !== "exact").map(columnOf);
    return table.key === "matrix" ? all.map(shaded) : all;
  }, [table]);
  const wanted = filter.toLowerCase();
  const matches = (cell: Cell): boolean => typeof cell === "string" && cell.toLowerCase().includes(wanted);
  const found = wanted ? rows.filter((row) => Object.values(row).some(matches)) : rows;
  if (rows.length === 0) return null;
  return (
    <Panel title={table.title} tools={save && found.length > 0 && <button onClick={() => save(table.key)}>CSV</button>}>
      {found.length > 0 ? (
        <SortedTable name={table.key} rows={found} columns={columns} pageSize={20} />
      ) : (
        <Empty>No row matches.</Empty>
      )}
    </Panel>
  );
}

export function Answer({ view, filter, save }: { view: FleetView } & Pick<TablePanelProps, "filter" | "save">): VNode {
  return (
    <>
      <section class="panel answer" aria-label="Answer">
        <h2>
          <Prose text={view.headline} />
        </h2>
        <Figures view={view} />
      </section>
      {view.layout.tables.map((table) => (
        <TablePanel key={table.key} table={table} rows={view[table.key] as FleetRow[]} filter={filter} save={save} />
      ))}
      {view.notes.length > 0 && (
        <Panel title="Notes">
          <TextList texts={view.notes} />
        </Panel>
      )}
    </>
  );
}
