import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { seriesColour } from "../charts/colours";
import { Histogram } from "../charts/histogram";
import { balance, celsius, duration, memory, percent, watts } from "../format";
import type { GpuCard, Summary } from "../model";
import { useAddress } from "../ui/address";
import { Search } from "../ui/controls";
import { Stat } from "../ui/figures";
import { NodeLink } from "../ui/links";
import { Empty, Panel } from "../ui/panel";
import { type Column, figureColumn, meterColumn, SortedTable } from "../ui/sorted-table";

const MAX_UNPAGED_GPUS = 16;
const PAGE_SIZE = 8;

const COLUMNS: Column<GpuCard>[] = [
  { title: "GPU", value: (gpu) => gpu.label, cell: (gpu) => <NodeLink name={gpu.node}>{gpu.label}</NodeLink> },
  meterColumn("Utilisation", (gpu) => gpu.utilization),
  meterColumn("SMs active", (gpu) => gpu.sm_active, seriesColour(1)),
  figureColumn("Inside NCCL", (gpu) => gpu.nccl_wait ?? null),
  figureColumn("Tensor", (gpu) => gpu.tensor_active),
  figureColumn("Memory traffic", (gpu) => gpu.dram_active),
  figureColumn("Peak memory", (gpu) => gpu.peak_memory_mib, memory),
  figureColumn("Power", (gpu) => gpu.power_w, watts),
  figureColumn("Peak temperature", (gpu) => gpu.peak_temperature_c, celsius),
  figureColumn("Throttled", (gpu) => gpu.throttled_s, duration),
];

function Balance({ summary: s }: { summary: Summary }): VNode | null {
  if ((s.load_balance ?? s.spatial_imbalance ?? s.temporal_imbalance) === null) return null;
  const absent = s.gpus === 1 ? "needs several GPUs" : "not applicable to this job";
  return (
    <dl class="stats plain">
      <Stat
        label="Load balance"
        text={balance(s.load_balance)}
        detail="mean load ÷ highest load; 1 is even"
        absent={absent}
      />
      <Stat
        label="Spatial imbalance"
        text={percent(s.spatial_imbalance)}
        detail="between GPUs, minute by minute"
        absent={absent}
      />
      <Stat
        label="Temporal imbalance"
        text={percent(s.temporal_imbalance)}
        detail="over time, on the least steady GPU"
        absent={absent}
      />
    </dl>
  );
}

export function GpuPanel({ gpus, summary }: { gpus: GpuCard[]; summary: Summary }): VNode {
  const [search, setSearch] = useAddress("q");
  const rows = useMemo(
    () => gpus.filter(({ label }) => label.toLowerCase().includes(search.toLowerCase())),
    [gpus, search],
  );
  const isMany = gpus.length > MAX_UNPAGED_GPUS;
  const busy = gpus.flatMap((gpu) => gpu.utilization ?? []);
  const active = gpus.flatMap((gpu) => gpu.sm_active ?? []);
  const source = summary.balance_source === "sm_active" ? "SM activity" : "utilisation";
  return (
    <Panel
      title="GPUs and balance"
      hint={summary.balance_source && `Balance is computed from ${source}.`}
      tools={isMany && <Search label="Find a node or GPU" value={search} onChange={setSearch} />}
    >
      <Balance summary={summary} />
      {isMany && (
        <div class="side-by-side">
          {busy.length > 0 && <Histogram title="GPUs by utilisation" ratios={busy} colour={seriesColour(0)} />}
          {active.length > 0 && <Histogram title="GPUs by SM activity" ratios={active} colour={seriesColour(1)} />}
        </div>
      )}
      <SortedTable
        name="gpus"
        rows={rows}
        columns={COLUMNS}
        pageSize={isMany ? PAGE_SIZE : MAX_UNPAGED_GPUS}
        sortBy={!isMany ? undefined : active.length > 0 ? "SMs active" : "Utilisation"}
      />
      {rows.length === 0 && <Empty>No GPU matches.</Empty>}
    </Panel>
  );
}
