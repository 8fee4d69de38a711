// Formats figures with the same rounding as the terminal's card (src/analysis/report_card/words.cpp).
import type { Figure } from "./model";

export const MISSING = "–";
export const MINUTE = 60;
export const HOUR = 3600;
export const DAY = 86400;

export type Format = (value: Figure) => string;

const orMissing =
  (format: (value: number) => string): Format =>
  (value) =>
    value === null ? MISSING : format(value);
const grouped = new Intl.NumberFormat("en-GB", { maximumFractionDigits: 0 });

function threeDigits(value: number): string {
  const magnitude = value === 0 ? 2 : Math.floor(Math.log10(Math.abs(value)));
  return magnitude >= 3 ? grouped.format(value) : value.toFixed(Math.min(2 - magnitude, 6));
}

/** Picks the display unit for values up to `top`. `size` is that unit in the stored unit. */
export type UnitFor = (top: number) => [size: number, name: string];

function thousands(size: number, names: string[]): UnitFor {
  return (top) => {
    const step = Math.max(0, Math.min(Math.floor(Math.log10(top / size) / 3) || 0, names.length - 1));
    return [size * 1000 ** step, names[step] ?? ""];
  };
}

export const energyUnit = thousands(HOUR, ["Wh", "kWh", "MWh"]);
export const rateUnit = thousands(1, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
export const latencyUnit = thousands(1e-6, ["µs", "ms", "s"]);

function inUnit(unitFor: UnitFor): Format {
  return orMissing((value) => {
    const [size, name] = unitFor(value);
    return `${threeDigits(value / size)} ${name}`;
  });
}

export const number = orMissing(threeDigits);
export const whole = orMissing((value) => grouped.format(value));
export const percent = orMissing((ratio) => `${(ratio * 100).toFixed(ratio >= 0.0005 && ratio < 0.0995 ? 1 : 0)}%`);
export const memory = orMissing((mib) => (mib < 1024 ? `${mib.toFixed(0)} MiB` : `${(mib / 1024).toFixed(1)} GiB`));
export const watts = orMissing((value) => `${value.toFixed(0)} W`);
export const celsius = orMissing((value) => `${value.toFixed(0)} °C`);
export const balance = orMissing((value) => value.toFixed(2));
export const energy = inUnit(energyUnit);
export const rate = inUnit(rateUnit);
export const bytes = inUnit(thousands(1, ["B", "kB", "MB", "GB", "TB", "PB", "EB"]));
export const latency = inUnit(latencyUnit);

/** Matches `duration_text` in src/base/time.cpp. */
export const duration = orMissing((seconds) => {
  if (seconds < 10) return `${Number((Math.round(seconds * 100) / 100).toPrecision(2))} s`;
  if (seconds < 2 * MINUTE) return `${seconds.toFixed(0)} s`;
  const minutes = Math.round(seconds / MINUTE);
  if (minutes < 60) return `${minutes} min`;
  if (seconds >= 2 * DAY) return `${Math.round((seconds / DAY) * 10) / 10} days`;
  return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
});

export function counted(count: number, noun: string): string {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Joins the non-empty parts with dots. */
export function joinDots(...parts: (string | false | null | undefined)[]): string {
  return parts.filter(Boolean).join(" · ");
}

const collator = new Intl.Collator("en-GB", { numeric: true });
/** Puts gpu9 before gpu10. */
export const naturalOrder = (a: string, b: string): number => collator.compare(a, b);

export function epoch(iso: string): number {
  return Date.parse(iso) / 1000;
}

function localTime(options: Intl.DateTimeFormatOptions): (seconds: number) => string {
  const format = new Intl.DateTimeFormat("en-GB", options);
  return (seconds) => format.format(seconds * 1000);
}

export const dayText = localTime({ day: "numeric", month: "short" });
export const minuteText = localTime({ timeStyle: "short" });
export const secondText = localTime({ timeStyle: "medium" });
export const fullTimeText = localTime({ dateStyle: "medium", timeStyle: "long" });

export function dateTimeText(seconds: number): string {
  return `${dayText(seconds)} ${secondText(seconds)}`;
}

/** The browser's local time, as an input of the type datetime-local takes it. */
export function inputTimeText(seconds: number): string {
  const offset = new Date(seconds * 1000).getTimezoneOffset() * MINUTE;
  return new Date((seconds - offset) * 1000).toISOString().slice(0, 16);
}

export function boundText(bound: string): string {
  if (bound === "below-both-roofs") return "neither compute- nor memory-bound";
  if (bound === "inactive") return "no activity to plot";
  return bound === "not-measured" ? "not measured" : bound;
}

export function pipeLabel(pipe: string): string {
  return pipe.replace(/^fp/, "FP").replace("_", " ");
}
