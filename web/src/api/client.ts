import { persistentStore, Store } from "../lib/store";

export const token = persistentStore("gpuslice.token");

/** Whether the latest request got no answer. */
export const away = new Store(false);

/** Rises whenever something on the server may have changed. */
export const revision = new Store(0);
export const refresh = (): void => revision.set(revision.value + 1);

export class Problem extends Error {
  /** The status is 0 if the server did not answer. */
  constructor(
    message: string,
    readonly status = 0,
    readonly field?: string,
  ) {
    super(message);
  }
}

export const asProblem = (error: unknown): Problem =>
  error instanceof Problem ? error : new Problem(String(error));

interface Options {
  method?: string;
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** Throws a Problem for anything but success. */
export async function open(path: string, { method, body, headers, signal }: Options = {}): Promise<Response> {
  const sent = token.value;
  const response = await fetch(path, {
    method,
    signal,
    // Without this a browser holds a request back while another tab streams the same address.
    cache: "no-store",
    body: body === undefined ? undefined : JSON.stringify(body),
    headers: {
      ...(sent ? { Authorization: `Bearer ${sent}` } : {}),
      ...(body === undefined ? {} : { "Content-Type": "application/json" }),
      ...headers,
    },
  }).catch(() => null);
  if (!signal?.aborted) away.set(!response || response.status === 502 || response.status === 504);
  if (!response) throw new Problem("The server does not answer.");
  if (response.ok) return response;
  if (
    response.status === 401 &&
    token.value === sent &&
    !headers?.Authorization &&
    !path.endsWith("/sessions")
  ) {
    token.set(null);
  }
  const problem = await response.json().catch(() => ({}));
  throw new Problem(
    problem.detail ?? `The server answered ${response.status}.`,
    response.status,
    problem.field,
  );
}

export async function call<T>(path: string, options?: Options): Promise<T> {
  const response = await open(path, options);
  return response.status === 204 ? (undefined as T) : response.json();
}

/** A request that changes something, after which the page catches up. */
export const send = <T>(
  method: string,
  path: string,
  body?: unknown,
  headers?: Options["headers"],
): Promise<T> => call<T>(path, { method, body, headers }).finally(refresh);

/** Hands over a stream's text as it comes, until it ends. */
export async function readText(response: Response, receive: (text: string) => void): Promise<void> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read())
    receive(piece.value);
}

/** Ends early if the signal is aborted. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal.addEventListener("abort", end);
  });
}
