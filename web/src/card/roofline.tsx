import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { RooflineChart } from "../charts/roofline-chart";
import { layOut } from "../charts/roofline-layout";
import { boundText, capitalised, number, percent, pipeLabel } from "../format";
import type { Roofline, RooflinePoint } from "../model";
import { useAddress } from "../ui/address";
import { Choice } from "../ui/controls";
import { Panel } from "../ui/panel";
import { TextList } from "../ui/text";
import { Shares } from "./shares";

const ALL = "";

function pointText({ pipe, fraction_of_peak, tflops, flop_per_byte }: RooflinePoint): string {
  const speed = tflops === null ? "" : `, ${number(tflops)} TFLOP/s per GPU`;
  const intensity = flop_per_byte === null ? "" : ` at ${number(flop_per_byte)} FLOP/byte`;
  return `The ${pipeLabel(pipe)} pipe ran at ${percent(fraction_of_peak)} of its peak${speed}${intensity}.`;
}

export function RooflinePanel({ roofline }: { roofline: Roofline }): VNode {
  const [choice, setChoice] = useAddress("pipe");
  const chosen = roofline.pipes.find(({ pipe }) => pipe === choice);
  const point = chosen ? chosen.point : roofline.point;
  const layout = useMemo(() => layOut(roofline, chosen ? [chosen] : roofline.pipes, point), [roofline, chosen, point]);
  const isPlotted = roofline.pipes.some(({ cells }) => cells.length > 0);
  if (!isPlotted) return <Panel title="Roofline">{capitalised(boundText(roofline.bound))}.</Panel>;

  const { memory_side_samples: memory, compute_side_samples: compute, inactive_samples: inactive } = roofline;
  const samples = memory + compute + inactive;
  const options = roofline.pipes.map(({ pipe }): [string, string] => [pipe, capitalised(pipeLabel(pipe))]);
  return (
    <Panel
      title="Roofline"
      hint={`Each sample is placed by its busiest pipe.${layout.isAbsolute ? "" : " The GPU's peak throughput is unknown, so the axes are relative."}`}
      tools={
        options.length > 1 && (
          <Choice label="Pipe" options={[[ALL, "All pipes"], ...options]} value={choice} onChange={setChoice} />
        )
      }
    >
      <div class="with-aside">
        <RooflineChart layout={layout} bandwidth={roofline.bandwidth_gb_per_s} />
        <aside>
          <div>
            <p class="takeaway">
              {chosen ? `The ${pipeLabel(chosen.pipe)} pipe` : capitalised(boundText(roofline.bound))}
            </p>
            <p>{point ? pointText(point) : "No activity was measured."}</p>
            {chosen?.cells.length === 0 && point && (
              <p class="hint">It was never the busiest pipe, so no samples are plotted.</p>
            )}
          </div>
          <Shares
            title="Samples"
            shares={[
              ["Memory side", memory / samples],
              ["Compute side", compute / samples],
              ["Inactive", inactive / samples],
            ]}
          />
          <Shares
            title="Busiest pipe"
            shares={roofline.pipes.map(({ pipe, share }) => [capitalised(pipeLabel(pipe)), share])}
          />
        </aside>
      </div>
      <TextList texts={roofline.notes} kind="footnotes" />
    </Panel>
  );
}
