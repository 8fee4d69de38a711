import type { VNode } from "preact";
import { MISSING, number, whole } from "../format";
import type { Switch, SwitchCounters } from "../model";
import { Panel } from "../ui/panel";
import { type Column, figureColumn, SortedTable } from "../ui/sorted-table";

type Port = Switch["ports"][number] & { owner: string };

const SYSTEM_NAMES: Record<string, string> = { eos: "Arista EOS", sonic: "SONiC" };

const SWITCH_COLUMNS: Column<Switch>[] = [
  { title: "Switch", value: ({ name }) => name, cell: ({ name }) => name },
  { title: "System", value: ({ kind }) => kind, cell: ({ kind }) => SYSTEM_NAMES[kind] ?? MISSING },
  figureColumn("Ports", ({ port_count }) => port_count, whole),
  figureColumn(
    "Oversubscription",
    ({ oversubscription }) => oversubscription,
    (ratio) => (ratio === null ? MISSING : `${number(ratio)}:1`),
  ),
  { title: "Read errors", value: ({ problems }) => problems[0] ?? null, cell: ({ problems }) => problems.join("; ") },
];

function counterColumn(title: string, key: keyof SwitchCounters): Column<Port> {
  const cell = ({ totals, risen }: Port): VNode => (
    <>
      {whole(totals[key])} {(risen[key] ?? 0) > 0 && <span class="tag">+{whole(risen[key])}</span>}
    </>
  );
  return { title, value: ({ totals }) => totals[key], cell, kind: "number" };
}

const PORT_COLUMNS: Column<Port>[] = [
  { title: "Port", value: ({ owner, name }) => `${owner} ${name}`, cell: ({ owner, name }) => `${owner} ${name}` },
  { title: "Cabled to", value: ({ peer }) => peer || null, cell: ({ peer }) => peer },
  counterColumn("Pauses received", "pauses_received"),
  counterColumn("Pauses sent", "pauses_sent"),
  counterColumn("ECN marks", "ecn_marks"),
  counterColumn("PFC watchdog", "watchdog_events"),
  counterColumn("Discards", "discards"),
];

/** Ranks ports by their new watchdog events, then discards, then pauses. */
const severity = ({ risen }: Port): number =>
  (risen.watchdog_events ?? 0) * 1e12 + (risen.discards ?? 0) * 1e6 + (risen.pauses_received ?? 0);

export function SwitchPanels({ switches }: { switches: Switch[] }): VNode | null {
  if (switches.length === 0) return null;
  const ports = switches.flatMap(({ name, ports }) => ports.map((port) => ({ ...port, owner: name })));
  return (
    <>
      <Panel title="Switches">
        <SortedTable name="switches" rows={switches} columns={SWITCH_COLUMNS} pageSize={10} />
      </Panel>
      {ports.length > 0 && (
        <Panel
          title="Switch counters"
          hint="Totals for ports with pauses, ECN marks or discards, and the increase since the previous poll."
        >
          <SortedTable
            name="ports"
            rows={ports.sort((a, b) => severity(b) - severity(a))}
            columns={PORT_COLUMNS}
            pageSize={10}
          />
        </Panel>
      )}
    </>
  );
}
