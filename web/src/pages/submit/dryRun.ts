import { useEffect, useRef, useState } from "preact/hooks";
import { asProblem, call, type Problem, pause } from "../../api/client";
import { useWhileVisible } from "../../api/live";
import type { Workload } from "../../api/types";

export interface Trial {
  workload?: Workload & { starts_now: boolean };
  problem?: Problem;
}

const TYPING_PAUSE_MS = 200;
const AGAIN_MS = 3000;

/** What the server would make of a workload, kept fresh as the form and the cluster change. */
export function useDryRun(body: object, onAnswer: (trial: Trial) => void): Trial {
  const [trial, setTrial] = useState<Trial>({});
  const latest = useRef(onAnswer);
  latest.current = onAnswer;
  useEffect(() => latest.current(trial), [trial]);
  useWhileVisible(
    async (signal) => {
      await pause(TYPING_PAUSE_MS, signal);
      while (!signal.aborted) {
        const answer = await call<Trial["workload"]>("/api/v1/workloads?dry_run=true", {
          method: "POST",
          body,
          signal,
        }).then(
          (workload) => ({ workload }),
          (error) => ({ problem: asProblem(error) }),
        );
        if (!signal.aborted) setTrial(answer);
        await pause(AGAIN_MS, signal);
      }
    },
    [JSON.stringify(body)],
  );
  return trial;
}
