import type { VNode } from "preact";
import { useContext, useState } from "preact/hooks";
import { capitalised, number } from "../format";
import type { Finding } from "../model";
import { Facts } from "./figures";
import { commaSeparated, HubLinksContext, JobLink, NodeLink, type Place } from "./links";
import { Prose, TextList, Time } from "./text";
import { VerdictIcon } from "./verdict";

function partOf({ gpu, subject }: Finding): string {
  return gpu ? `GPU ${gpu.index ?? gpu.pci ?? gpu.uuid ?? ""}` : (subject ?? "");
}

const placeOf = ({ node, gpu }: Finding): Place => ({ node, gpu: gpu?.index });

function farEndOf({ subject, summary, evidence }: Finding): string {
  const far = evidence.far_port ?? evidence.switch_port;
  return typeof far === "string" && subject && far !== subject && !summary.includes(far) ? `(to ${far}) ` : "";
}

function evidenceText(value: Finding["evidence"][string]): string {
  if (Array.isArray(value)) return value.join(", ");
  return typeof value === "number" && !Number.isInteger(value) ? number(value) : String(value);
}

function Detail({ finding }: { finding: Finding }): VNode {
  const { rules, silenceHref } = useContext(HubLinksContext);
  const rule = rules?.get(finding.rule);
  const time = (iso?: string | null): VNode | null => (iso ? <Time iso={iso} place={placeOf(finding)} /> : null);
  const evidence = Object.entries(finding.evidence);
  return (
    <div class="finding-detail">
      <Facts
        facts={[
          ["Repair", finding.action !== "none" && capitalised(finding.action.replace("-", " ").replace("gpu", "GPU"))],
          ["First seen", time(finding.first_seen)],
          ["Last seen", time(finding.last_seen)],
          ["Closed", time(finding.closed_at)],
          ["Recurrences", finding.recurrences],
          ["Jobs", commaSeparated(finding.jobs.map((job) => <JobLink key={job.id} {...job} />))],
          ["GPU", finding.gpu?.uuid],
          ["PCI address", finding.gpu?.pci],
          [
            "Notifications",
            silenceHref && finding.state === "open" && (
              <a href={silenceHref(finding.node, finding.id)}>Silence this finding</a>
            ),
          ],
        ]}
      />
      {evidence.length > 0 && (
        <div>
          <h3>Evidence</h3>
          <pre>{evidence.map(([key, value]) => `${key}: ${evidenceText(value)}`).join("\n")}</pre>
        </div>
      )}
      <div>
        <h3>Runbook{rule && `: ${rule.title}`}</h3>
        <p>
          <Prose text={rule?.meaning ?? `\`gpuward runbook ${finding.rule}\` says what this means and what to do.`} />
        </p>
        {rule && <TextList texts={rule.steps} kind="steps" />}
      </div>
    </div>
  );
}

function FindingRow({ finding, startsOpen }: { finding: Finding; startsOpen: boolean }): VNode {
  const [isOpen, setOpen] = useState(startsOpen);
  return (
    <details class={`finding ${finding.state}`} open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <VerdictIcon verdict={finding.severity} />
        <span class="what">
          <b>
            {finding.node && <NodeLink name={finding.node} />} {partOf(finding)}
          </b>{" "}
          {farEndOf(finding)}
          {finding.summary}
        </span>
        <span class="about">
          {finding.state !== "open" && <span class="tag">{finding.state}</span>}
          <code>{finding.rule}</code>
          {finding.first_seen && <Time iso={finding.first_seen} place={placeOf(finding)} />}
        </span>
      </summary>
      {isOpen && <Detail finding={finding} />}
    </details>
  );
}

export function FindingList({ findings, expanded = false }: { findings: Finding[]; expanded?: boolean }): VNode {
  return (
    <div class="findings">
      {findings.map((finding) => (
        <FindingRow
          key={`${finding.node} ${finding.id} ${finding.first_seen}`}
          finding={finding}
          startsOpen={expanded}
        />
      ))}
    </div>
  );
}
