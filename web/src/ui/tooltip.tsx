import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

/** A position in window coordinates. */
export interface Pointer {
  clientX: number;
  clientY: number;
}

const GAP = 14;

export function Tooltip({ at, title, children }: { at: Pointer; title: string; children: ComponentChildren }): VNode {
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (!box.current) return;
    const { offsetWidth, offsetHeight, style } = box.current;
    const beside = (place: number, size: number, room: number): number =>
      place + GAP + size < room ? place + GAP : Math.max(0, place - GAP - size);
    style.left = `${beside(at.clientX, offsetWidth, document.documentElement.clientWidth)}px`;
    style.top = `${beside(at.clientY, offsetHeight, innerHeight)}px`;
  });
  return (
    <div class="tooltip" role="tooltip" aria-live="polite" ref={box}>
      <strong>{title}</strong>
      {children}
    </div>
  );
}

export function Swatch({ colour }: { colour: string }): VNode {
  return <i class="swatch" style={{ background: colour }} />;
}

export function Reading({ name, text, colour }: { name: string; text: string; colour?: string }): VNode {
  return (
    <div class="reading">
      <span>
        {colour && <Swatch colour={colour} />}
        {name}
      </span>
      <b>{text}</b>
    </div>
  );
}
