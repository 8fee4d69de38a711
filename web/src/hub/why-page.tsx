import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { CommunicationPanel } from "../card/communication";
import { FindingsPanel, ListPanel } from "../card/lists";
import { whole } from "../format";
import { type Card, type Diagnosis, displayId, type JobRecord } from "../model";
import { Facts } from "../ui/figures";
import { JobTitle, nodesText } from "../ui/job-heading";
import { type HubLinks, HubLinksContext } from "../ui/links";
import { Panel } from "../ui/panel";
import { TextList, Time } from "../ui/text";
import { Conclusion } from "../why/conclusion";
import { CulpritsPanel } from "../why/culprits";
import { EventList } from "../why/event-list";
import { FailurePanel } from "../why/failure";
import { ModesPanel } from "../why/modes";
import { subjectPlace } from "../why/places";
import { WaitsPanel } from "../why/waits";
import { JobStacks } from "./job-stacks";
import { Loaded } from "./loaded";
import { cardRefresh, diagnosisRefresh } from "./refresh";
import { type Query, withQuery } from "../ui/address";
import { jobPath } from "./route";
import { useGet } from "./use-live";

function Heading({ job }: { job: JobRecord }): VNode {
  return (
    <header class="heading">
      <JobTitle
        title={`Job ${displayId(job)}${job.attempt > 0 ? `, attempt ${job.attempt}` : ""}`}
        job={job}
        view="why"
      />
      <Facts
        facts={[
          ["State", job.state],
          ["User", job.user],
          ["Account", job.account],
          ["Partition", job.partition],
          ["GPUs", job.gpus !== null && whole(job.gpus)],
          ["Nodes", nodesText(job.nodes)],
          ["Started", <Time iso={job.start} place={{}} isFull />],
        ]}
      />
    </header>
  );
}

// A large job's card is slow to compute, so it loads separately from the diagnosis.
function JobCommunication({ job }: { job: JobRecord }): VNode {
  const card = useGet<Card>(jobPath(job.id, "card"), { attempt: job.attempt }, cardRefresh);
  return <Loaded live={card}>{(data) => <CommunicationPanel card={data} />}</Loaded>;
}

function DiagnosisView({ diagnosis }: { diagnosis: Diagnosis }): VNode {
  const { job, verdict, failure, culprits, timeline, chain, findings, notes, modes } = diagnosis;
  return (
    <article class="stack">
      {job && <Heading job={job} />}
      <Conclusion diagnosis={diagnosis} />
      {failure && <FailurePanel failure={failure} />}
      <div class="side-by-side">
        {culprits.length + chain.length > 0 && (
          <div class="stack fills">
            {culprits.length > 0 && <CulpritsPanel culprits={culprits} verdict={verdict} />}
            {chain.length > 0 && (
              <Panel title="Who waits for whom">
                <TextList texts={chain} kind="steps" />
              </Panel>
            )}
          </div>
        )}
        {timeline.length > 0 && (
          <Panel title="Timeline">
            <EventList events={timeline} placeOf={(subject) => subjectPlace(subject, job?.nodes ?? [], diagnosis)} />
          </Panel>
        )}
      </div>
      {job && <JobStacks key={`${job.id}.${job.attempt}`} job={job} diagnosis={diagnosis} />}
      <WaitsPanel diagnosis={diagnosis} />
      {findings.length > 0 && <FindingsPanel findings={findings} />}
      <ModesPanel modes={modes} />
      <ListPanel title="Notes" texts={notes} />
      {job && <JobCommunication key={job.attempt} job={job} />}
    </article>
  );
}

/** A time leads to the job's card if it is about no one node, or if this person may not see nodes. */
function withCardCharts(links: HubLinks, job: JobRecord): HubLinks {
  const chartHref: HubLinks["chartHref"] = (time, place) =>
    links.chartHref?.(time, place) ??
    withQuery(`#/jobs/${encodeURIComponent(job.id)}`, {
      attempt: job.attempt,
      at: Math.floor(time),
      node: place.node,
      gpu: place.gpu,
    });
  return { ...links, chartHref };
}

export function WhyPage({ id, query }: { id: string; query: Query }): VNode {
  const live = useGet<Diagnosis>(jobPath(id, "why"), query, diagnosisRefresh);
  const links = useContext(HubLinksContext);
  return (
    <Loaded live={live}>
      {(diagnosis) => (
        <HubLinksContext.Provider value={diagnosis.job ? withCardCharts(links, diagnosis.job) : links}>
          <DiagnosisView diagnosis={diagnosis} />
        </HubLinksContext.Provider>
      )}
    </Loaded>
  );
}
