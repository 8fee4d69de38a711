import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { Answer } from "../fleet/view";
import type { FleetView } from "../model";
import { Choice, Search } from "../ui/controls";
import { get } from "./api";
import { Loaded, Notice } from "./loaded";
import { type Query, useQueryState, withQuery } from "./route";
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

async function download(name: string, query: Query, table: string): Promise<void> {
  const { csv } = await get<{ csv: string }>(`fleet/${name}`, { ...query, csv: table }, AbortSignal.timeout(600_000));
  const link = document.createElement("a");
  // The byte order mark makes spreadsheets read the file as UTF-8.
  link.href = URL.createObjectURL(new Blob(["\ufeff", csv], { type: "text/csv" }));
  link.download = table === "rows" ? `${name}.csv` : `${name}-${table}.csv`;
  link.click();
  URL.revokeObjectURL(link.href);
}

export function FleetPage({ name, query }: { name: string; query: URLSearchParams }): VNode {
  const [period, setPeriod] = useQueryState(query, "period");
  const [by, setBy] = useQueryState(query, "by");
  const [filter, setFilter] = useQueryState(query, "q");
  const [rate, setRate] = useQueryState(query, "rate");
  const [credit, setCredit] = useQueryState(query, "credit");
  const [failure, setFailure] = useState("");
  const debouncedPeriod = useDebounced(period);
  const debouncedRate = useDebounced(rate);
  const request = {
    period: DATED.includes(name) && debouncedPeriod,
    by: GROUPED.includes(name) && by,
    rates: PRICED.includes(name) && debouncedRate,
    credit: name === "chargeback" && credit,
  };
  const live = useGet<FleetView>(`fleet/${encodeURIComponent(name)}`, request, () =>
    REFRESHED.includes(name) ? 5 : null,
  );
  const save = (table: string): void => {
    setFailure("");
    download(name, request, table).catch((error: Error) => setFailure(error.message));
  };
  return (
    <>
      <header class="heading inline">
        <h1>Fleet</h1>
        <div class="choice" role="group" aria-label="View">
          {Object.entries(VIEWS).map(([key, text]) => (
            <a
              key={key}
              href={withQuery(`#/fleet/${key}`, { period, rate })}
              aria-current={key === name ? "page" : undefined}
            >
              {text}
            </a>
          ))}
        </div>
      </header>
      <div class="tools">
        <Search label="Filter the rows" value={filter} onChange={setFilter} />
        {DATED.includes(name) && (
          <Search label="Period, e.g. 2026-01 (or last 30 days)" value={period} onChange={setPeriod} />
        )}
        {PRICED.includes(name) && <Search label="Price per GPU-hour, e.g. 2.5" value={rate} onChange={setRate} />}
        {GROUPED.includes(name) && <Choice label="By" options={GROUPINGS} value={by} onChange={setBy} />}
        {name === "chargeback" && (
          <Choice label="Hardware losses" options={CREDITS} value={credit} onChange={setCredit} />
        )}
      </div>
      {failure && <Notice>{failure}</Notice>}
      <Loaded live={live}>{(view) => <Answer view={view} filter={filter} save={save} />}</Loaded>
    </>
  );
}
