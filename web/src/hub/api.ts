import type { Page } from "../model";
import { type Query, withQuery } from "../ui/address";
import { currentToken } from "./token";

const MAX_PAGE_SIZE = 1000;

export class ApiError extends Error {
  /** `status` is the HTTP status, or 0 if there was no response. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

// Reports on large jobs and long periods take minutes. A healthy hub answers anything else at once.
const timeoutOf = (path: string): number => (/^(cards$|fleet\/|series$)|\/card$/.test(path) ? 600_000 : 30_000);

// The address is relative, so that the page works behind a proxy's prefix.
async function send<T>(target: string, request: RequestInit): Promise<T> {
  const token = currentToken();
  const headers = new Headers(request.headers);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(`api/v1/${target}`, { ...request, headers }).catch(() => {
    throw new ApiError(0, "Cannot reach the hub: the connection failed or timed out.");
  });
  const body: unknown = await response.json().catch(() => null);
  if (response.ok && body !== null) return body as T;
  const message = (body as { error?: string } | null)?.error;
  throw new ApiError(
    response.status,
    message ?? `Unexpected response (HTTP ${response.status}): it is not JSON from the hub.`,
  );
}

export function get<T>(path: string, query: Query, signal: AbortSignal): Promise<T> {
  return send(withQuery(path, query), { signal: AbortSignal.any([signal, AbortSignal.timeout(timeoutOf(path))]) });
}

export function post(path: string, body: object): Promise<unknown> {
  return send(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(timeoutOf(path)),
  });
}

export async function getAll<T>(path: string, query: Query, signal: AbortSignal): Promise<T[]> {
  const items: T[] = [];
  let after: string | null = null;
  do {
    const page: Page<T> = await get(path, { ...query, limit: MAX_PAGE_SIZE, after }, signal);
    items.push(...page.items);
    after = page.next;
  } while (after);
  return items;
}
