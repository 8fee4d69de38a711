// Polling intervals in seconds. Null stops the polling.
import type { Card, Diagnosis } from "../model";

// A card grows with the job's GPUs, so a large job is polled less often.
export function cardRefresh({ final, summary }: Card): number | null {
  return final ? null : Math.min(10 + (summary.gpus ?? 0) / 100, 120);
}

export function diagnosisRefresh({ final }: Diagnosis): number | null {
  return final ? null : 5;
}
