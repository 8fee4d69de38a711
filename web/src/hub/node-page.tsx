import type { ComponentChildren, VNode } from "preact";
import { counted } from "../format";
import { type Drain, type Finding, type Job, type Node, type NodeAction, type Page, worstFirst } from "../model";
import { Pager } from "../ui/controls";
import { Facts, Meter } from "../ui/figures";
import { FindingList } from "../ui/findings";
import { commaSeparated, JobLink } from "../ui/links";
import { Empty, Panel } from "../ui/panel";
import { Time } from "../ui/text";
import { VerdictBadge } from "../ui/verdict";
import { JobTable } from "./job-table";
import { Loaded, Notice } from "./loaded";
import { NodeCharts } from "./node-charts";
import { NodeEvents } from "./node-events";
import { currentUtilisations, StateTags } from "./node-state";
import type { Query } from "../ui/address";
import { silenceHref } from "./route";
import { ActiveSilences } from "./silences";
import { useGet, usePages } from "./use-live";

function Heading({ node }: { node: Node }): VNode {
  const models = [...new Set(node.gpus.map((gpu) => gpu.model))].filter(Boolean);
  return (
    <header class="heading">
      <div class="tools">
        <h1>{node.name}</h1>
        <VerdictBadge verdict={node.verdict} />
        <StateTags node={node} />
      </div>
      <Facts
        facts={[
          ["GPUs", node.gpus.length > 0 && [node.gpus.length, models.join(", ")].filter(Boolean).join(" × ")],
          ["Slurm", node.slurm_state || "not known to Slurm"],
          ["Last report", node.last_seen ? <Time iso={node.last_seen} /> : "never"],
          ["Agent", node.version],
          ["Mode", node.mode],
          ["Ignored rules", node.ignored_rules.join(", ")],
          ["Notifications", <a href={silenceHref(node.name)}>Silence this node</a>],
        ]}
      />
    </header>
  );
}

function DrainPanel({ drain }: { drain: Drain }): VNode {
  return (
    <section class="panel lead critical" aria-label="Drain">
      <h3>
        Drained by {drain.ours ? "gpuward" : "someone else"}{" "}
        {drain.since && (
          <>
            since <Time iso={drain.since} />
          </>
        )}
      </h3>
      <p class="headline">{drain.reason || "No reason was given."}</p>
      {!drain.ours && drain.evidence.length > 0 && <p class="hint">Current critical findings on this node:</p>}
      {drain.evidence.length > 0 && <FindingList findings={drain.evidence} expanded={drain.evidence.length === 1} />}
    </section>
  );
}

function OpenFindings({ node: { name, findings: own, drain } }: { node: Node }): VNode | null {
  // The hub raises some findings itself, such as those about the node's links and the jobs that it delays.
  const stored = useGet<Page<Finding>>("findings", { node: name, limit: 200 }).data?.items ?? [];
  const findings = [...own, ...stored.filter(({ id }) => !own.some((each) => each.id === id))];
  const others = findings.filter(({ id }) => !drain?.evidence.some((shown) => shown.id === id));
  return others.length === 0 ? null : (
    <Panel title={others.length < findings.length ? "Other open findings" : "Open findings"}>
      <FindingList findings={worstFirst(others)} />
    </Panel>
  );
}

function Gpus({ node }: { node: Node }): VNode {
  const ratios = currentUtilisations(node);
  return (
    <Panel title="GPUs">
      <div class="gpu-list">
        {node.gpus.map((gpu, i) => (
          <div key={i} class={`gpu ${gpu.verdict}`}>
            <div class="tools">
              <b>GPU {gpu.index ?? "?"}</b>
              <VerdictBadge verdict={gpu.verdict} />
            </div>
            <Meter ratio={ratios[i] ?? null} />
            <span>
              {gpu.jobs.length > 0 ? (
                <>job {commaSeparated(gpu.jobs.map((id) => <JobLink key={id} id={id} />))}</>
              ) : (
                "no job"
              )}
            </span>
            <span class="clipped hint" title={gpu.uuid}>
              {gpu.uuid}
            </span>
          </div>
        ))}
      </div>
    </Panel>
  );
}

interface HistoryProps<T> {
  title: string;
  path: string;
  query?: Query;
  none: string;
  children: (items: T[]) => ComponentChildren;
}

function History<T>({ title, path, query, none, children }: HistoryProps<T>): VNode {
  const { live, paging } = usePages<T>(path, { ...query, limit: 10 }, title.toLowerCase().replace(" ", "-"));
  return (
    <Panel title={title}>
      <Loaded live={live}>{({ items }) => (items.length > 0 ? children(items) : <Empty>{none}</Empty>)}</Loaded>
      <Pager {...paging} />
    </Panel>
  );
}

function Actions({ actions }: { actions: NodeAction[] }): VNode {
  return (
    <ul class="rows">
      {actions.map(({ time, action, summary }, i) => (
        <li key={i}>
          <span class="tag">{action}</span>
          <span class="what">{summary}</span>
          <span class="about">
            <Time iso={time} />
          </span>
        </li>
      ))}
    </ul>
  );
}

export function NodePage({ name }: { name: string }): VNode {
  const path = `nodes/${encodeURIComponent(name)}`;
  return (
    <Loaded live={useGet<Node>(path)}>
      {(node) => (
        <>
          <Heading node={node} />
          {node.dropped_samples + node.dropped_events > 0 && (
            <Notice>
              The agent's disk spool filled up while the hub was unreachable. It has dropped{" "}
              {counted(node.dropped_samples, "sample")} and {counted(node.dropped_events, "event")} in total.
            </Notice>
          )}
          {node.suspected_in > 0 && (
            <Notice>
              <b>Suspected in {counted(node.suspected_in, "job")}</b> in the last 30 days: the node caused delays that
              no hardware finding explains.
            </Notice>
          )}
          {node.drain && <DrainPanel drain={node.drain} />}
          <OpenFindings node={node} />
          <ActiveSilences node={name} />
          {node.gpus.length > 0 && <Gpus node={node} />}
          <NodeEvents node={name} />
          <NodeCharts node={name} />
          <History<Job> title="Jobs" path="jobs" query={{ node: name }} none="No job has run here.">
            {(jobs) => <JobTable jobs={jobs} />}
          </History>
          <History<NodeAction> title="Actions" path={`${path}/actions`} none="gpuward has taken no action here.">
            {(actions) => <Actions actions={actions} />}
          </History>
          <History<Finding>
            title="Closed findings"
            path="findings"
            query={{ node: name, state: "closed" }}
            none="No closed findings."
          >
            {(findings) => <FindingList findings={findings} />}
          </History>
        </>
      )}
    </Loaded>
  );
}
