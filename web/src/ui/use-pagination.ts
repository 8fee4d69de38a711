import { whole } from "../format";
import { useAddressNumber } from "./address";
import type { Paging } from "./controls";

/** Paginates a list that is already in memory. The address holds the page's number under `key`. */
export function usePagination<T>(
  items: T[],
  size: number,
  key: string,
): { shown: T[]; paging: Paging; toFirstPage: () => void } {
  const [number, setNumber] = useAddressNumber(key);
  const wanted = Math.max(0, Math.floor(number ?? 1) - 1);
  const setPage = (index: number): void => setNumber(index > 0 ? index + 1 : null);
  const last = Math.max(0, Math.ceil(items.length / size) - 1);
  const page = Math.min(wanted, last);
  const shown = items.slice(page * size, (page + 1) * size);
  const paging = {
    text: `${whole(page * size + 1)}–${whole(page * size + shown.length)} of ${whole(items.length)}`,
    previous: page > 0 ? () => setPage(page - 1) : undefined,
    next: page < last ? () => setPage(page + 1) : undefined,
  };
  return { shown, paging, toFirstPage: () => setPage(0) };
}
