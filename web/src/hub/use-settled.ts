import { useEffect, useState } from "preact/hooks";

const PAUSE_MS = 200;

/** The text once typing pauses, so that the hub is not asked at every key. */
export function useSettled(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return settled.trim();
}
