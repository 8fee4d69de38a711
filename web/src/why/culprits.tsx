import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { joinDots } from "../format";
import type { Culprit, Verdict } from "../model";
import { Pager } from "../ui/controls";
import { HubLinksContext, NodeLink } from "../ui/links";
import { Panel } from "../ui/panel";
import { usePagination } from "../ui/use-pagination";

const STATES: Record<string, string> = {
  dead: "Its process has exited",
  frozen: "Its process is stopped",
  "never-launched": "Has not called the operation that the others are in",
  "stream-stuck": "Its GPU has not started the operation",
  "left-behind": "Is still in an operation that the others finished",
  mismatch: "Called a different operation from the others",
  deadlock: "Waits for a rank that waits for it",
  "no-dump": "Wrote no dump, and all that did wait for it",
  unresponsive: "Does not answer NCCL's RAS",
  slow: "Arrives last",
  "slow-transfer": "Its transfers are slow",
  idle: "Is idle while the others wait",
  failed: "Had the first error",
  fault: "Had a fault",
};

const CAUSES: Record<string, string> = {
  "cpu-starvation": "CPU starvation",
  "slow-host": "Its GPU is waiting for the host process",
  "low-clock": "Its GPU's clock is low",
  application: "The application",
  unknown: "No cause was found",
};

function Cause({ cause }: { cause: string }): VNode {
  const title = useContext(HubLinksContext).rules?.get(cause)?.title;
  const words = CAUSES[cause];
  return (
    <span>
      {words ?? title} {!words && <code>{cause}</code>}
    </span>
  );
}

function CulpritCard({ culprit, verdict }: { culprit: Culprit; verdict: Verdict }): VNode {
  const { rank, node, gpu, pid, state, cause, port, switch_port, where } = culprit;
  const gpuName = gpu?.index ?? gpu?.pci ?? null;
  return (
    <li class={`culprit ${verdict}`}>
      <h3>
        {rank !== null && <span>Rank {rank}</span>}
        {!node && switch_port && <span>{switch_port}</span>}
        <span>
          {node && <NodeLink name={node} />} {gpuName !== null && `GPU ${gpuName}`}
        </span>
      </h3>
      <b>{STATES[state] ?? state}</b>
      {where && (
        <span>
          At <code>{where}</code>
        </span>
      )}
      <Cause cause={cause} />
      <span class="hint">{joinDots(port, node && switch_port, pid !== null && `pid ${pid}`, gpu?.uuid)}</span>
    </li>
  );
}

export function CulpritsPanel({ culprits, verdict }: { culprits: Culprit[]; verdict: Verdict }): VNode {
  const { shown, paging } = usePagination(culprits, 6, "culprits");
  return (
    <Panel title={culprits.length === 1 ? "Culprit" : "Culprits"}>
      <ul class="culprits">
        {shown.map((culprit, i) => (
          <CulpritCard key={i} culprit={culprit} verdict={verdict} />
        ))}
      </ul>
      <Pager {...paging} />
    </Panel>
  );
}
