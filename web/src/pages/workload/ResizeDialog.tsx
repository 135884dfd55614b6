import { Problem, send } from "../../api/client";
import { useLive } from "../../api/live";
import type { Project, Workload } from "../../api/types";
import { put, type Values } from "../../lib/fields";
import { withQuery } from "../../lib/router";
import { workloadRoute } from "../../lib/workloads";
import { FormDialog } from "../../ui/dialogs";
import { Loaded } from "../../ui/layout";
import { announce } from "../../ui/toasts";
import { ConfigChoice } from "../submit/ConfigChoice";
import { useCards } from "../submit/cards";
import { ResourceFields } from "../submit/ResourceFields";
import { AMOUNTS, HOST, MODEL, resourcesOf, resourceValues } from "../submit/resources";

export const RESTART = { flag: "--restart", label: "Restart it with these" };

export async function resize(workload: Workload, change: object, restart: boolean): Promise<void> {
  announce(
    `Resized ${workload.name}.`,
    await send("PATCH", withQuery(workloadRoute(workload), { restart }), change),
  );
}

/** The server keeps what a change leaves out, so a field that was emptied needs care. */
function changeOf(values: Values, before: Values): object {
  const emptied = (name: string) => Boolean(before[name]) && !values[name]?.trim();
  const stuck = [...HOST, ...(values["resources.gpu"] === "none" ? [] : [MODEL])].find(({ name }) =>
    emptied(name),
  );
  if (stuck)
    throw new Problem(
      "This can be changed, but not taken back. Clone the workload to do without.",
      400,
      stuck.name,
    );
  const change = {};
  for (const [path, value] of resourcesOf(values)) put(change, path, value);
  const [amount, limit] = AMOUNTS[values["resources.gpu"] ?? ""] ?? [];
  if (amount && limit && emptied(limit.name)) put(change, limit.name, values[amount.name]);
  return change;
}

export function ResizeDialog({ workload }: { workload: Workload }) {
  const cards = useCards() ?? [];
  const project = useLive<Project>(`/api/v1/projects/${encodeURIComponent(workload.project)}`);
  const before = {
    ...resourceValues(workload.resources),
    config: workload.config?.replace(/^default\//, ""),
  };
  const submit = async (values: Values, restart: boolean) => {
    const byConfig = project.data?.configs_only || values["resources.gpu"] === "config";
    const config = { config: values.config, config_option: values.config_option || undefined };
    await resize(workload, byConfig ? config : changeOf(values, before), restart);
  };
  return (
    <FormDialog
      title={`Resize ${workload.name}`}
      action="Resize"
      initial={before}
      override={RESTART}
      onSubmit={submit}
    >
      <Loaded from={project}>
        {({ configs_only }) => (configs_only ? <ConfigChoice /> : <ResourceFields configs cards={cards} />)}
      </Loaded>
    </FormDialog>
  );
}
