import type { VNode } from "preact";

export function ColourKey({ low, high, colours }: { low: string; high: string; colours: string[] }): VNode {
  return (
    <span>
      {low}
      <i class="ramp" style={{ background: `linear-gradient(to right, ${colours.join()})` }} />
      {high}
    </span>
  );
}
