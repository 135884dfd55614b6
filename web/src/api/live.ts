import { useEffect, useState } from "preact/hooks";
import { useStore, visible } from "../lib/store";
import { asProblem, call, type Problem, pause, refresh, revision } from "./client";

const RECONNECT_MS = 1500;
const MIN_REST_MS = 300;
/** A slow answer earns a longer rest, so that a page takes at most a fifth of the server's time. */
const REST_PER_MS = 4;

/**
 * Runs `work` while the component is shown and its tab is visible. A browser opens only six
 * connections to a server, so hidden tabs must give theirs up.
 */
export function useWhileVisible(work: (signal: AbortSignal) => unknown, inputs: unknown[]): void {
  const shown = useStore(visible);
  useEffect(() => {
    const controller = new AbortController();
    if (shown) work(controller.signal);
    return () => controller.abort();
  }, [shown, ...inputs]);
}

/** Keeps every `useLive` up to date. Readings move all the time, so those who show them ask by the clock. */
export function useChanges(): void {
  useWhileVisible(async (signal) => {
    let after: number | undefined;
    while (!signal.aborted) {
      try {
        const path = `/api/v1/changes?topics=workloads,admin${after === undefined ? "" : `&after=${after}`}`;
        const answer = await call<{ revision: number; changed: string[] }>(path, { signal });
        if (after === undefined || answer.changed.length) refresh();
        after = answer.revision;
      } catch {
        after = undefined;
        await pause(RECONNECT_MS, signal);
      }
    }
  }, []);
}

export interface Live<T> {
  data?: T;
  problem?: Problem;
  /** What is shown still answers the previous path. */
  stale?: boolean;
}

interface Pace {
  /** For figures that move without a change of state. */
  everyMs?: number;
  /** For an answer that is costly, and need not follow each change. */
  restMs?: number;
}

/** The answer to a GET, fetched again whenever the server changes. A null path fetches nothing. */
export function useLive<T>(
  path: string | null,
  { everyMs = 30_000, restMs = MIN_REST_MS }: Pace = {},
): Live<T> {
  const [state, setState] = useState<Live<T> & { path?: string }>({});
  useWhileVisible(
    async (signal) => {
      while (path && !signal.aborted) {
        const [seen, start] = [revision.value, performance.now()];
        try {
          const data = await call<T>(path, { signal });
          if (!signal.aborted) setState({ path, data });
        } catch (error) {
          const problem = asProblem(error);
          const passing = !problem.status || problem.status >= 500;
          // What was last known is more use than an error, while the server is away.
          if (!signal.aborted)
            setState((old) => (passing && old.path === path ? { ...old, problem } : { path, problem }));
        }
        const rest = Math.max(restMs, Math.min(REST_PER_MS * (performance.now() - start), 10_000));
        await pause(rest, signal);
        if (revision.value === seen) await nextChange(everyMs - rest, signal);
      }
    },
    [path, everyMs],
  );
  return path ? { ...state, stale: state.path !== path } : {};
}

async function nextChange(withinMs: number, signal: AbortSignal): Promise<void> {
  if (signal.aborted) return;
  const changed = new AbortController();
  const wake = () => changed.abort();
  const unsubscribe = revision.subscribe(wake);
  signal.addEventListener("abort", wake, { signal: changed.signal });
  await pause(withinMs, changed.signal);
  wake();
  unsubscribe();
}
