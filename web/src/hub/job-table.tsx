import type { VNode } from "preact";
import { duration, epoch, joinDots, whole } from "../format";
import { displayId, type Job } from "../model";
import { Meter } from "../ui/figures";
import { JobLink } from "../ui/links";
import { Time } from "../ui/text";
import { VerdictIcon } from "../ui/verdict";
import { whyHref } from "./route";

export interface Selection {
  ids: string[];
  toggle: (id: string) => void;
  /** Moves the keyboard's focus to what can be done with the selection. */
  focusActions: () => void;
}

function JobRow({ job, selection }: { job: Job; selection?: Selection }): VNode {
  const seconds = Math.max(0, (job.end ? epoch(job.end) : Date.now() / 1000) - epoch(job.start));
  return (
    <tr>
      {selection && (
        <td class="narrow select">
          <input
            type="checkbox"
            aria-label={`Select job ${displayId(job)}`}
            checked={selection.ids.includes(job.id)}
            onChange={() => selection.toggle(job.id)}
          />
          {selection.ids.length > 1 && selection.ids.at(-1) === job.id && (
            <button class="shown-on-focus" onClick={selection.focusActions}>
              Combine or compare
            </button>
          )}
        </td>
      )}
      <td class="job">
        <JobLink id={job.id} attempt={job.attempt}>
          <span class="clipped" title={job.name}>
            <b>{displayId(job)}</b> <bdi>{job.name}</bdi>
          </span>
        </JobLink>
        <span class="clipped hint">{joinDots(job.user, job.account, job.attempt > 0 && `requeue ${job.attempt}`)}</span>
      </td>
      <td class="secondary">
        <span class={`tag ${job.end ? "" : "running"}`}>{job.state.toLowerCase().replaceAll("_", " ")}</span>
      </td>
      <td class="tertiary">
        <Time iso={job.start} />
        <span class="clipped hint">for {duration(seconds)}</span>
      </td>
      <td class="number tertiary">{whole(job.gpus)}</td>
      <td class="metered">
        <Meter ratio={job.utilization} />
      </td>
      <td class="verdict">
        <div title={job.headline}>
          {job.verdict && <VerdictIcon verdict={job.verdict} />}
          <span>{job.headline}</span>
        </div>
      </td>
      <td class="narrow why">
        <a href={whyHref(job.id, job.attempt)} aria-label={`Diagnosis of job ${displayId(job)}`}>
          Why
        </a>
      </td>
    </tr>
  );
}

export function JobTable({ jobs, selection }: { jobs: Job[]; selection?: Selection }): VNode {
  return (
    <div class="scrolls">
      <table class="jobs">
        <thead>
          <tr>
            {selection && <td />}
            <th>Job</th>
            <th class="secondary">State</th>
            <th class="tertiary">Started</th>
            <th class="number tertiary">GPUs</th>
            <th class="metered">Utilisation</th>
            <th>Verdict</th>
            <td />
          </tr>
        </thead>
        <tbody>
          {jobs.map((job) => (
            <JobRow key={`${job.id} ${job.attempt}`} job={job} selection={selection} />
          ))}
        </tbody>
      </table>
    </div>
  );
}
