import { send } from "../../api/client";
import type { Project } from "../../api/types";
import { edited, type FieldSpec, type Values, valuesOf } from "../../lib/fields";
import { withQuery } from "../../lib/router";
import { confirm, FormDialog, showDialog } from "../../ui/dialogs";
import { Fields } from "../../ui/fields";
import { announce } from "../../ui/toasts";

export const CONSENT = { flag: "--yes", label: "Save anyway" };

const NAME: FieldSpec = { name: "name", label: "Name" };
const QUOTAS: FieldSpec[] = [
  { name: "gpu_quota", label: "GPU quota", hint: "Promised to it, such as 2.5" },
  { name: "gpu_limit", label: "GPU limit", hint: "The most, with what it borrows" },
  { name: "cpu_quota", kind: "cores", label: "CPU quota" },
  { name: "cpu_limit", kind: "cores", label: "CPU limit" },
  { name: "memory_quota", kind: "bytes", label: "Memory quota" },
  { name: "memory_limit", kind: "bytes", label: "Memory limit" },
  {
    name: "members",
    kind: "list",
    label: "Members",
    hint: "One on each line. Without any, it is open to all",
  },
  { name: "default_for", kind: "list", label: "The default project of", hint: "Users, one on each line" },
  { name: "configs_only", kind: "switch", label: "Resources come only from configs" },
];
const RULES: FieldSpec[] = [
  { name: "weight", label: "Weight", placeholder: "1", hint: "Its share of what is above all quotas" },
  { name: "max_priority", label: "Highest priority" },
  { name: "idle_timeout", kind: "duration", label: "Idle timeout" },
  { name: "default_config", label: "Default config" },
  { name: "default_image", label: "Default image" },
  { name: "default_gpu", label: "Default GPU" },
  { name: "default_cpu", kind: "cores", label: "Default CPU" },
  { name: "default_memory", kind: "bytes", label: "Default memory" },
  { name: "default_disk", kind: "bytes", label: "Default scratch space" },
  { name: "max_gpu", label: "Most GPUs of a job" },
  { name: "max_cpu", kind: "cores", label: "Most CPU of a job" },
  { name: "max_memory", kind: "bytes", label: "Most memory of a job" },
  { name: "max_disk", kind: "bytes", label: "Most scratch space of a job" },
  { name: "max_nodes", label: "Most nodes of a job" },
];

const routeOf = (project: Project) => `/api/v1/projects/${encodeURIComponent(project.name)}`;

/** Without a project, it makes one. */
export function editProject(project?: Project): void {
  const first = project ? QUOTAS : [NAME, ...QUOTAS];
  const before = valuesOf([...first, ...RULES], project ?? {});
  const submit = async (values: Values, yes: boolean) => {
    const change = edited([...first, ...RULES], values, before);
    if (project && !Object.keys(change).length) return;
    const route = withQuery(project ? routeOf(project) : "/api/v1/projects", { yes });
    const saved = await send<Project & { warnings?: string[] }>(project ? "PATCH" : "POST", route, change);
    announce(`Saved ${saved.name}.`, saved);
  };
  showDialog(
    <FormDialog
      title={project ? `Edit ${project.name}` : "New project"}
      action="Save"
      initial={before}
      override={CONSENT}
      onSubmit={submit}
    >
      <Fields fields={first} />
      <details>
        <summary>Defaults and maxima</summary>
        <Fields fields={RULES} />
      </details>
    </FormDialog>,
  );
}

export const deleteProject = (project: Project): void =>
  confirm(`Delete ${project.name}?`, "Delete it", "Its quota goes back to the project default.", () =>
    send("DELETE", routeOf(project)),
  );
