import type { VNode } from "preact";
import type { Event } from "../model";
import { Pager } from "../ui/controls";
import type { Place } from "../ui/links";
import { Prose, Time } from "../ui/text";
import { usePagination } from "../ui/use-pagination";
import { VerdictIcon } from "../ui/verdict";

export function EventList({ events, placeOf }: { events: Event[]; placeOf: (subject: string) => Place }): VNode {
  const { shown, paging } = usePagination(events, 20, "events");
  return (
    <>
      <ol class="events">
        {shown.map(({ time, subject, text, severity }, i) => (
          <li key={i}>
            <span class="when">{time && <Time iso={time} place={placeOf(subject)} />}</span>
            <span class="mark">{severity === "ok" ? <i /> : <VerdictIcon verdict={severity} />}</span>
            <span class="what">
              <b>{subject}</b> <Prose text={text} />
            </span>
          </li>
        ))}
      </ol>
      <Pager {...paging} />
    </>
  );
}
