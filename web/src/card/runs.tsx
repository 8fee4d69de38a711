import type { VNode } from "preact";
import { seriesColour } from "../charts/colours";
import { duration, memory, number, whole } from "../format";
import { type Run, SEVERITY } from "../model";
import { JobLink } from "../ui/links";
import { Panel } from "../ui/panel";
import { type Column, figureColumn, meterColumn, SortedTable } from "../ui/sorted-table";
import { VerdictBadge } from "../ui/verdict";

export function RunName({ run: { title, job } }: { run: Run }): VNode {
  return (
    <>
      <b>
        {job ? (
          <JobLink id={job.id} attempt={job.attempt}>
            {title}
          </JobLink>
        ) : (
          title
        )}
      </b>
      {job?.name && (
        <bdi class="clipped hint" title={job.name}>
          {job.name}
        </bdi>
      )}
    </>
  );
}

function unusedHours({ summary: { gpu_hours, used_gpu_hours } }: Run): number | null {
  return gpu_hours === null || used_gpu_hours === null ? null : gpu_hours - used_gpu_hours;
}

const COLUMNS: Column<Run>[] = [
  { title: "Job", value: (run) => run.title, cell: (run) => <RunName run={run} /> },
  {
    title: "Verdict",
    value: (run) => -SEVERITY[run.verdict],
    cell: (run) => (
      <span title={run.headline}>
        <VerdictBadge verdict={run.verdict} />
      </span>
    ),
  },
  figureColumn("GPUs", (run) => run.summary.gpus, whole),
  figureColumn("Duration", (run) => run.summary.duration_s, duration),
  figureColumn("GPU-hours", (run) => run.summary.gpu_hours, number),
  figureColumn("Unused", unusedHours, number),
  meterColumn("Utilisation", (run) => run.summary.utilization),
  meterColumn("SMs active", (run) => run.summary.sm_active, seriesColour(1)),
  figureColumn("Peak memory", (run) => run.summary.peak_memory_mib, memory),
];

export function RunsPanel({ runs }: { runs: Run[] }): VNode {
  return (
    <Panel title="Jobs">
      <SortedTable name="runs" rows={runs} columns={COLUMNS} pageSize={12} sortBy="Verdict" />
    </Panel>
  );
}
