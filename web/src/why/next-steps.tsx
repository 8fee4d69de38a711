import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { capitalised } from "../format";
import { HubLinksContext } from "../ui/links";
import { Prose, TextList } from "../ui/text";

/** Where a step names `gpuward runbook RULE`, that runbook opens in place. */
export function NextSteps({ steps }: { steps: string[] }): VNode | null {
  const { rules } = useContext(HubLinksContext);
  if (steps.length === 0) return null;
  return (
    <ul class="advice">
      {steps.map((step, i) => {
        const rule = rules?.get(/gpuward runbook ([\w.]*\w)/.exec(step)?.[1] ?? "");
        return (
          <li key={i}>
            <Prose text={capitalised(step)} />
            {rule && (
              <details class="runbook">
                <summary>Runbook: {rule.title}</summary>
                <Prose text={rule.meaning} />
                <TextList texts={rule.steps} kind="steps" />
              </details>
            )}
          </li>
        );
      })}
    </ul>
  );
}
