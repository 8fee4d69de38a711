import type { VNode } from "preact";
import { counted, epoch } from "../format";
import type { Diagnosis, Event } from "../model";
import { useAddressNumber } from "../ui/address";
import { Choice } from "../ui/controls";
import { Panel } from "../ui/panel";
import { Prose, TextList } from "../ui/text";
import { EventList } from "../why/event-list";
import { NextSteps } from "../why/next-steps";
import { subjectPlace } from "../why/places";
import { Loaded } from "./loaded";
import { useGet } from "./use-live";

const REFRESH_S = 30;

function newestFirst(events: Event[]): Event[] {
  const when = ({ time }: Event): number => (time ? epoch(time) : 0);
  return [...events].reverse().sort((a, b) => when(b) - when(a));
}

function Events({ node, diagnosis }: { node: string; diagnosis: Diagnosis }): VNode {
  const { summary, timeline, next, notes, verdict } = diagnosis;
  return (
    <>
      <div class={verdict}>
        <b>
          <Prose text={summary} />
        </b>
        <NextSteps steps={next} />
      </div>
      {timeline.length > 0 && (
        <EventList
          events={newestFirst(timeline)}
          placeOf={(subject) => subjectPlace(`${node} ${subject}`, [node], diagnosis)}
        />
      )}
      <TextList texts={notes} kind="footnotes" />
    </>
  );
}

export function NodeEvents({ node }: { node: string }): VNode {
  const [chosen, setDays] = useAddressNumber("days");
  const days = chosen ?? 7;
  const options = [1, 7, 30, 365].map((count): [number, string] => [count, counted(count, "day")]);
  return (
    <Panel
      title="Recent events"
      tools={<Choice label="Period of events" options={options} value={days} onChange={setDays} />}
    >
      <Loaded live={useGet<Diagnosis>(`nodes/${encodeURIComponent(node)}/why`, { days }, () => REFRESH_S)}>
        {(diagnosis) => <Events node={node} diagnosis={diagnosis} />}
      </Loaded>
    </Panel>
  );
}
