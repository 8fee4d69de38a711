import type { VNode } from "preact";
import { capitalised, latency, number, percent, whole } from "../format";
import type { Diagnosis } from "../model";
import { Facts } from "../ui/figures";
import { Prose, Time } from "../ui/text";
import { VerdictBadge } from "../ui/verdict";
import { NextSteps } from "./next-steps";
import { culpritPlace } from "./places";

const BLAMES: Record<string, string> = {
  hardware: "the hardware",
  network: "the network",
  environment: "the job's environment",
  application: "the application",
  scheduler: "the scheduler",
};

/** A hang that is only a warning may still resume, so it is called a stall. */
function kindText({ kind, verdict }: Diagnosis): string {
  return kind === "hang" && verdict === "warn" ? "Stall" : capitalised(kind);
}

export function Conclusion({ diagnosis }: { diagnosis: Diagnosis }): VNode {
  const { kind, verdict, blame, summary, since, slowdown, lost_gpu_hours, ranks, step_s, next, final } = diagnosis;
  return (
    <section class={`panel lead ${verdict}`} aria-label="Diagnosis">
      <div class="tools">
        <VerdictBadge verdict={verdict} />
        {kind !== "unknown" && <span class="tag">{kindText(diagnosis)}</span>}
        {!final && <span class="tag running live">live</span>}
      </div>
      <p class="headline">
        <Prose text={summary} />
      </p>
      <Facts
        facts={[
          ["At fault", BLAMES[blame]],
          ["Since", since && <Time iso={since} place={culpritPlace(diagnosis)} />],
          ["A step takes", slowdown !== null && `${percent(slowdown)} longer`],
          ["GPU-hours lost", lost_gpu_hours !== null && number(lost_gpu_hours)],
          ["Step time", step_s !== null && latency(step_s)],
          ["Ranks monitored", ranks > 0 && whole(ranks)],
        ]}
      />
      {next.length > 0 && (
        <div>
          <h3>Next steps</h3>
          <NextSteps steps={next} />
        </div>
      )}
    </section>
  );
}
