import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { dateTimeText, epoch, fullTimeText } from "../format";
import { HubLinksContext, type Place } from "./links";

/** Renders gpuward's own text, with the parts in backquotes as code. */
export function Prose({ text }: { text: string }): VNode {
  return <>{text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? <code key={i}>{part}</code> : part))}</>;
}

export function TextList({ texts, kind = "bullets" }: { texts: string[]; kind?: string }): VNode | null {
  if (texts.length === 0) return null;
  return (
    <ul class={kind}>
      {texts.map((text, i) => (
        <li key={i}>
          <Prose text={text} />
        </li>
      ))}
    </ul>
  );
}

/** With a `place`, the time is a link to that place's chart at that time. */
export function Time({ iso, place, isFull }: { iso: string; place?: Place; isFull?: boolean }): VNode {
  const { chartHref } = useContext(HubLinksContext);
  const seconds = epoch(iso);
  const href = place && chartHref?.(seconds, place);
  const time = (
    <time dateTime={iso} title={fullTimeText(seconds)}>
      {(isFull ? fullTimeText : dateTimeText)(seconds)}
    </time>
  );
  return href ? <a href={href}>{time}</a> : time;
}
