import type { MapSwitch } from "../model";

export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
  isLabelled: boolean;
}

export interface Tier {
  title: string;
  y: number;
}

export interface MapLayout {
  /** By the switch's index in the map. */
  boxes: Map<number, Box>;
  tiers: Tier[];
  height: number;
}

const TITLE_HEIGHT = 20;
const TIER_GAP = 44;
const GAP = 3;
const MIN_PITCH = 15;
const MAX_PITCH = 150;
const LETTER_WIDTH = 6.6;
const TIER_NAMES = ["Leaves", "Spines", "Cores"];

/** Puts the leaves at the bottom. A tier that is too long wraps into rows, so that no switch is too small to point at. */
export function layOut(switches: MapSwitch[], kind: MapSwitch["kind"], width: number): MapLayout {
  const own = [...switches.entries()].filter(([, each]) => each.kind === kind);
  const layout: MapLayout = { boxes: new Map(), tiers: [], height: 0 };
  for (const tier of [...new Set(own.map(([, each]) => each.tier))].reverse()) {
    const members = own.filter(([, each]) => each.tier === tier);
    const columns = Math.max(1, Math.min(members.length, Math.floor(width / MIN_PITCH)));
    const pitch = Math.min(MAX_PITCH, width / columns);
    const isLabelled = members.every(([, { name }]) => name.length * LETTER_WIDTH + 3 * GAP < pitch);
    const height = isLabelled ? 24 : MIN_PITCH - GAP;
    const y = layout.height + (layout.tiers.length > 0 ? TIER_GAP : 0) + TITLE_HEIGHT;
    const left = (width - columns * pitch + GAP) / 2;
    members.forEach(([index], i) => {
      const [row, column] = [Math.floor(i / columns), i % columns];
      layout.boxes.set(index, {
        x: left + column * pitch,
        y: y + row * (height + GAP),
        width: Math.max(0, pitch - GAP),
        height,
        isLabelled,
      });
    });
    layout.tiers.push({ title: `${TIER_NAMES[tier] ?? `Tier ${tier + 1}`} (${members.length})`, y });
    layout.height = y + Math.ceil(members.length / columns) * (height + GAP);
  }
  return layout;
}
