import { useLive } from "../../api/live";
import { useCaller } from "../../api/session";
import type { Amounts, Project } from "../../api/types";
import { bytes, cores, count, number } from "../../lib/format";
import { withQuery } from "../../lib/router";
import { Button } from "../../ui/controls";
import { Badge, Meter } from "../../ui/figures";
import { Card, Loaded, Page } from "../../ui/layout";
import { type Column, PagedTable } from "../../ui/Table";
import { deleteProject, editProject } from "./projectDialogs";

function againstQuota(key: keyof Amounts, format: (value: number) => string) {
  return ({ use, quota }: Project) => {
    const [used, promised] = [use[key] ?? 0, quota[key]];
    if (promised == null)
      return (
        <>
          {format(used)}
          <div class="muted small">No quota</div>
        </>
      );
    return (
      <Meter part={used} whole={promised}>
        <span>
          {format(used)} <span class="muted">of {format(promised)}</span>
          {used > promised && <span class="muted"> · {format(used - promised)} borrowed</span>}
        </span>
      </Meter>
    );
  };
}

const Name = ({ name, configs_only, members }: Project) => (
  <>
    <a class="name" href={withQuery("/workloads", { project: name })}>
      {name}
    </a>{" "}
    {configs_only && <Badge>Configs only</Badge>}
    <div class="muted small">{members.length ? count(members.length, "member") : "Open to everybody"}</div>
  </>
);

const MOST_USERS = 3;

function Users({ users }: Project) {
  const largest = users.toSorted((a, b) => (b.use.gpus ?? 0) - (a.use.gpus ?? 0));
  const named = largest.slice(0, MOST_USERS).map(({ name, use }) => `${name} (${number(use.gpus)})`);
  return named.join(", ") + (users.length > MOST_USERS ? ` and ${users.length - MOST_USERS} more` : "");
}

export function Projects() {
  const { admin } = useCaller();
  const projects = useLive<Project[]>("/api/v1/projects");
  const columns: (Column<Project> | false)[] = [
    { title: "Project", cell: Name },
    { title: "GPUs", cell: againstQuota("gpus", number) },
    {
      title: "CPU",
      class: "wide",
      cell: againstQuota("cpu_millis", (millis) => cores(Math.round(millis / 100) * 100)),
    },
    { title: "Memory", class: "wide", cell: againstQuota("memory_bytes", bytes) },
    { title: "Running", class: "end wide", cell: ({ workloads }) => number(workloads.running) },
    { title: "Waiting", class: "end wide", cell: ({ workloads }) => number(workloads.pending) },
    { title: "Users (GPUs)", class: "prose wide", cell: Users },
    admin && {
      title: "",
      cell: (project) => (
        <>
          <Button kind="quiet" label={`Edit ${project.name}`} onClick={() => editProject(project)}>
            Edit
          </Button>
          {project.name !== "default" && (
            <Button kind="quiet" label={`Delete ${project.name}`} onClick={() => deleteProject(project)}>
              Delete
            </Button>
          )}
        </>
      ),
    },
  ];
  return (
    <Page
      title="Projects"
      about="A quota is promised to its project. What lies idle is lent to others, and taken back."
      actions={
        admin && (
          <Button kind="primary" icon="plus" onClick={() => editProject()}>
            New project
          </Button>
        )
      }
    >
      <Card flush>
        <Loaded from={projects}>
          {(rows) => <PagedTable label="Projects" columns={columns} rows={rows} keyOf={({ name }) => name} />}
        </Loaded>
      </Card>
    </Page>
  );
}
