// The JSON of src/core. Times are ISO 8601.

/** Null if it was not measured, which is never the same as zero. */
export type Figure = number | null;
export type Verdict = "ok" | "unknown" | "warn" | "critical";

export interface Job {
  cluster: string;
  id: string;
  attempt: number;
  array_job_id: string;
  array_task_id: string;
  name: string;
  user: string;
  account: string;
  partition: string;
  state: string;
  start: string;
  end: string | null;
  nodes: string[];
  gpus: Figure;
}

export interface Finding {
  id: string;
  rule: string;
  severity: Verdict;
  state: "open" | "acknowledged" | "closed";
  summary: string;
  action: string;
  first_seen: string | null;
  last_seen: string | null;
  node: string | null;
  gpu: { uuid: string | null; index: Figure; pci: string | null } | null;
  jobs: { id: string; attempt: number }[];
  evidence: Record<string, boolean | number | string | number[] | string[]>;
  subject?: string;
  closed_at?: string;
  recurrences?: number;
}

export interface Rule {
  rule: string;
  title: string;
  meaning: string;
  steps: string[];
}

export const SEVERITY: Record<Verdict, number> = { ok: 0, unknown: 1, warn: 2, critical: 3 };

export function worstFirst(findings: Finding[]): Finding[] {
  return [...findings].sort((a, b) => SEVERITY[b.severity] - SEVERITY[a.severity]);
}

/** The id as the job's owner knows it. */
export function displayId(job: Job): string {
  return job.array_task_id ? `${job.array_job_id}_${job.array_task_id}` : job.id;
}
