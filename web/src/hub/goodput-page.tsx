import type { VNode } from "preact";
import { Answer } from "../fleet/view";
import { displayId, type FleetView, type JobRecord } from "../model";
import { JobTitle } from "../ui/job-heading";
import { Loaded } from "./loaded";
import type { Query } from "../ui/address";
import { jobPath } from "./route";
import { useGet } from "./use-live";

const REFRESH_S = 15;

export function GoodputPage({ id, query }: { id: string; query: Query }): VNode {
  const job = useGet<JobRecord>(`jobs/${encodeURIComponent(id)}`, query, () => null).data;
  // A job that has ended may still be requeued.
  const live = useGet<FleetView>(jobPath(id, "goodput"), query, () => REFRESH_S);
  return (
    <article class="stack">
      {job && (
        <header class="heading">
          <JobTitle title={`Job ${displayId(job)}`} job={job} view="goodput" />
        </header>
      )}
      <Loaded live={live}>{(view) => <Answer view={view} filter="" />}</Loaded>
    </article>
  );
}
