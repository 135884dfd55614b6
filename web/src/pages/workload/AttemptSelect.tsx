import type { Workload } from "../../api/types";
import { ordinal, useQuery } from "../../lib/router";
import { QuerySelect } from "../../ui/controls";

/** The attempt that the address names, or else the latest. */
export const useAttempt = (workload: Workload): number => ordinal(useQuery().attempt) ?? workload.attempt;

export function AttemptSelect({ workload }: { workload: Workload }) {
  if (workload.attempt < 2) return null;
  const each = workload.attempts
    .toReversed()
    .map(({ number }): [string, string] => [String(number), `Attempt ${number}`]);
  return <QuerySelect name="attempt" label="Attempt" choices={[["", "Latest attempt"], ...each]} />;
}
