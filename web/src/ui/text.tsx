import type { VNode } from "preact";
import { epoch, fullTimeText, momentText } from "../format";

/** gpuward's own sentences, which put commands in backquotes. */
export function Prose({ text }: { text: string }): VNode {
  return <>{text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? <code key={i}>{part}</code> : part))}</>;
}

export function Sentences({ texts, kind = "bullets" }: { texts: string[]; kind?: string }): VNode | null {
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

export function Time({ iso }: { iso: string }): VNode {
  return (
    <time dateTime={iso} title={fullTimeText(epoch(iso))}>
      {momentText(epoch(iso))}
    </time>
  );
}
