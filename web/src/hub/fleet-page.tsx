import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { Answer } from "../fleet/view";
import type { FleetView } from "../model";
import { Choice, Search, TimeInput } from "../ui/controls";
import { get } from "./api";
import { Loaded, Notice } from "./loaded";
import { type Query, setInAddress, useAddress, withQuery } from "../ui/address";
import { useDebounced } from "./use-debounced";
import { useGet } from "./use-live";

const VIEWS = {
  usage: "Usage",
  goodput: "Goodput",
  chargeback: "Chargeback",
  advise: "Savings",
  reliability: "Reliability",
  repairs: "Repairs",
  inventory: "Inventory",
  "would-drain": "Would drain",
  rollout: "Rollout",
  diag: "Diagnostics",
  test: "Test",
  cooling: "Cooling",
  power: "Power",
};
const BILLS = ["usage", "chargeback"];
const PRICED = [...BILLS, "advise"];
const GROUPED = [...BILLS, "goodput"];
const DATED = [...GROUPED, "advise", "reliability", "repairs", "would-drain"];
// The other views query Slurm's accounting or read the whole inventory, which is too costly to poll.
const REFRESHED = ["repairs", "rollout", "diag", "test", "cooling", "power"];
const GROUPINGS: [string, string][] = [
  ["", "Account"],
  ["user", "User"],
  ["partition", "Partition"],
];
const CREDITS: [string, string][] = [
  ["", "As configured"],
  ["true", "Credit hardware"],
  ["false", "No credit"],
];

/** A file's name says which period it covers. */
function periodName({ period, start, end }: Query): string {
  const today = new Date().toISOString().slice(0, 10);
  const name = period || `${start || "30-days"}-to-${end || today}`;
  return String(name).replaceAll(":", "");
}

async function download(name: string, query: Query, table: string): Promise<void> {
  const { csv } = await get<{ csv: string }>(`fleet/${name}`, { ...query, csv: table }, AbortSignal.timeout(600_000));
  const link = document.createElement("a");
  // The byte order mark makes spreadsheets read the file as UTF-8.
  link.href = URL.createObjectURL(new Blob(["\ufeff", csv], { type: "text/csv" }));
  link.download = `${[name, table !== "rows" && table, DATED.includes(name) && periodName(query)].filter(Boolean).join("-")}.csv`;
  link.click();
  URL.revokeObjectURL(link.href);
}

export function FleetPage({ name, timeZone }: { name: string; timeZone: string }): VNode {
  const [period] = useAddress("period");
  const [start] = useAddress("start");
  const [end] = useAddress("end");
  const [by, setBy] = useAddress("by");
  const [filter, setFilter] = useAddress("q");
  const [rate, setRate] = useAddress("rate");
  const [credit, setCredit] = useAddress("credit");
  const [failure, setFailure] = useState({ key: "", message: "" });
  const debouncedPeriod = useDebounced(period);
  const debouncedRate = useDebounced(rate);
  const request = {
    ...(DATED.includes(name) && (start || end ? { start, end } : { period: debouncedPeriod })),
    by: GROUPED.includes(name) && by,
    rates: PRICED.includes(name) && debouncedRate,
    credit: name === "chargeback" && credit,
  };
  const live = useGet<FleetView>(`fleet/${encodeURIComponent(name)}`, request, () =>
    REFRESHED.includes(name) ? 5 : null,
  );
  const key = withQuery(name, { ...request, filter });
  const save = (table: string): void => {
    setFailure({ key, message: "" });
    download(name, { ...request, q: filter }, table).catch(({ message }: Error) => setFailure({ key, message }));
  };
  return (
    <>
      <header class="heading inline">
        <h1>Fleet</h1>
        <div class="choice" role="group" aria-label="View">
          {Object.entries(VIEWS).map(([key, text]) => (
            <a
              key={key}
              href={withQuery(`#/fleet/${key}`, { period, start, end, rate })}
              aria-current={key === name ? "page" : undefined}
            >
              {text}
            </a>
          ))}
        </div>
      </header>
      <div class="tools">
        <Search label="Filter the rows" value={filter} onChange={setFilter} />
        {PRICED.includes(name) && <Search label="Price per GPU-hour, e.g. 2.5" value={rate} onChange={setRate} />}
        {GROUPED.includes(name) && <Choice label="By" options={GROUPINGS} value={by} onChange={setBy} />}
        {name === "chargeback" && (
          <Choice label="Hardware losses" options={CREDITS} value={credit} onChange={setCredit} />
        )}
      </div>
      {DATED.includes(name) && (
        <div class="tools">
          <Search
            label="Period, e.g. 2026-01 or 2026-Q1"
            value={period}
            onChange={(text) => setInAddress({ period: text, start: "", end: "" })}
          />
          <TimeInput label="From" value={start} onChange={(text) => setInAddress({ period: "", start: text })} />
          <TimeInput label="To" value={end} onChange={(text) => setInAddress({ period: "", end: text })} />
          <span class="hint">In the hub's time zone, {timeZone}. The default is the last 30 days.</span>
        </div>
      )}
      {failure.key === key && failure.message && (
        <Notice>
          The file was not saved. {failure.message}{" "}
          <button onClick={() => setFailure({ key, message: "" })}>Dismiss</button>
        </Notice>
      )}
      <Loaded live={live}>{(view) => <Answer view={view} filter={filter} save={save} />}</Loaded>
    </>
  );
}
