import type { VNode } from "preact";

interface ChoiceProps<T> {
  label: string;
  options: [value: T, text: string][];
  value: T;
  onChange: (value: T) => void;
}

export function Choice<T>({ label, options, value, onChange }: ChoiceProps<T>): VNode | null {
  if (options.length < 2) return null;
  return (
    <div class="choice" role="group" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={text} aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </div>
  );
}

interface SearchProps {
  label: string;
  value: string;
  onChange: (text: string) => void;
}

export function Search({ label, value, onChange }: SearchProps): VNode {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}

interface TimeInputProps {
  label: string;
  /** A local time such as 2026-01-05T10:00, or nothing. */
  value: string;
  onChange: (text: string) => void;
}

export function TimeInput({ label, value, onChange }: TimeInputProps): VNode {
  return (
    <label class="time-input">
      {label}
      <input type="datetime-local" value={value} onChange={(event) => onChange(event.currentTarget.value)} />
    </label>
  );
}

export interface Paging {
  text: string;
  previous?: () => void;
  next?: () => void;
}

// A disabled button would lose the keyboard's focus while the next page loads.
export function Pager({ text, previous, next }: Paging): VNode | null {
  if (!previous && !next) return null;
  return (
    <div class="pager">
      <span>{text}</span>
      <button aria-disabled={!previous} onClick={previous}>
        Previous
      </button>
      <button aria-disabled={!next} onClick={next}>
        Next
      </button>
    </div>
  );
}
