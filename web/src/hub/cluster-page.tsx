import type { VNode } from "preact";
import { counted, percent, whole } from "../format";
import { type Finding, type Node, type Status, worstFirst } from "../model";
import { Pager } from "../ui/controls";
import { Stat } from "../ui/figures";
import { FindingList } from "../ui/findings";
import { NodeLink } from "../ui/links";
import { Empty, Panel } from "../ui/panel";
import { Time } from "../ui/text";
import { usePagination } from "../ui/use-pagination";
import { VerdictIcon } from "../ui/verdict";
import { Agents } from "./agents";
import { getAll } from "./api";
import { ClusterMap, useMapNodes } from "./cluster-map";
import { Loaded, Notice } from "./loaded";
import { StateTags } from "./node-state";
import { ActiveSilences } from "./silences";
import { useGet, useLive, usePages } from "./use-live";

const PAGE_SIZE = 8;

function Totals({ status: s }: { status: Status }): VNode {
  return (
    <dl class="stats six" aria-label="Totals">
      <Stat
        label="Healthy nodes"
        text={whole(s.ok)}
        detail={`of ${whole(s.nodes)}`}
        ratio={s.nodes ? s.ok / s.nodes : null}
      />
      <Stat
        label="Critical"
        text={whole(s.critical)}
        detail={`${whole(s.warn)} with warnings`}
        tone={s.critical > 0 && "critical"}
      />
      <Stat label="Drained" text={whole(s.drained)} detail="taking no new jobs" tone={s.drained > 0 && "warn"} />
      <Stat
        label="Silent agents"
        text={whole(s.silent)}
        detail={s.without_agent > 0 ? `and ${whole(s.without_agent)} never reported` : "stopped reporting"}
        tone={s.silent > 0 && "warn"}
      />
      <Stat
        label="GPUs allocated"
        text={whole(s.allocated_gpus)}
        detail={`of ${whole(s.gpus)}, to ${counted(s.running_jobs, "job")}`}
        ratio={s.gpus ? s.allocated_gpus / s.gpus : null}
      />
      <Stat
        label="Utilisation"
        text={percent(s.utilization)}
        detail="of allocated GPUs"
        ratio={s.utilization}
        absent={s.allocated_gpus ? undefined : "no GPU is allocated"}
      />
    </dl>
  );
}

function OutOfService(): VNode | null {
  const { live, paging } = usePages<Node>("nodes", { state: "out", limit: PAGE_SIZE }, "out");
  const shown = live.data?.items ?? [];
  if (shown.length === 0 && !paging.previous) return null;
  return (
    <Panel title="Drained and silent nodes">
      <ul class="rows">
        {shown.map((node) => {
          const since = node.drain ? node.drain.since : node.last_seen;
          return (
            <li key={node.name}>
              <VerdictIcon verdict={node.verdict} />
              <span class="what">
                <b>
                  <NodeLink name={node.name} />
                </b>{" "}
                {node.drain?.reason ?? "The agent has stopped reporting."}
              </span>
              <span class="about">
                <StateTags node={node} />
                {since && <Time iso={since} />}
              </span>
            </li>
          );
        })}
      </ul>
      <Pager {...paging} />
    </Panel>
  );
}

// All are fetched, to put the most severe first, so a long list is polled less often.
const findingsRefresh = ({ length }: Finding[]): number => 5 + length / 100;

function OpenFindings(): VNode {
  const load = async (signal: AbortSignal): Promise<Finding[]> => worstFirst(await getAll("findings", {}, signal));
  const live = useLive("findings", load, findingsRefresh);
  const { shown, paging } = usePagination(live.data ?? [], PAGE_SIZE, "findings");
  return (
    <Panel
      title="Open findings"
      hint="Most severe first. Expand one for its evidence and runbook."
      tools={<a href="#/findings?state=all">History</a>}
    >
      <Loaded live={live.data ? { data: live.data } : live}>
        {() => (shown.length > 0 ? <FindingList findings={shown} /> : <Empty>No open findings.</Empty>)}
      </Loaded>
      <Pager {...paging} />
    </Panel>
  );
}

export function ClusterPage(): VNode {
  const nodes = useMapNodes();
  return (
    <Loaded live={useGet<Status>("status")}>
      {(status) => (
        <>
          <header class="heading inline">
            <h1>Cluster</h1>
            <span class="hint">
              as of <Time iso={status.time} />
            </span>
          </header>
          {status.problems.map((problem) => (
            <Notice key={problem}>{problem}</Notice>
          ))}
          <Totals status={status} />
          <ClusterMap status={status} nodes={nodes} />
          <OpenFindings />
          <ActiveSilences />
          <OutOfService />
          <Agents groups={status.agents} />
        </>
      )}
    </Loaded>
  );
}
