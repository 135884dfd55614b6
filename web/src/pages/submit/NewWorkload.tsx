import { useLive } from "../../api/live";
import { useCaller } from "../../api/session";
import type { Advice, Project, Workload } from "../../api/types";
import { ordinal, useQuery } from "../../lib/router";
import { Loaded, Page } from "../../ui/layout";
import { useCards } from "./cards";
import { FIRST_VALUES } from "./resources";
import { cloneOf } from "./spec";
import { WorkloadForm } from "./WorkloadForm";

/** `?clone=ID` starts from a workload, and with `&advice=true` from the advice for it. */
export function NewWorkload() {
  const query = useQuery();
  const caller = useCaller();
  const cards = useCards();
  const projects = useLive<Project[]>("/api/v1/projects", { restMs: 5000 });
  const route = ordinal(query.clone) && `/api/v1/workloads/${query.clone}`;
  const source = useLive<Workload>(route || null, { restMs: 60_000 });
  const advice = useLive<Advice>(route && query.advice ? `${route}/advice` : null, { restMs: 60_000 });
  const ready = cards && !source.stale && !advice.stale;
  const problem = projects.problem ?? source.problem ?? advice.problem;
  const failed = (route && !source.data) || (route && query.advice && !advice.data);

  return (
    <Page
      title="New workload"
      about={
        source.data && `A clone of ${source.data.name}${advice.data ? ", with the advised resources" : ""}`
      }
    >
      <Loaded from={{ data: ready && !failed ? projects.data : undefined, problem }}>
        {(all) => {
          const open = all.filter(
            ({ members }) => caller.admin || !members.length || members.includes(caller.user),
          );
          const own = all.find((project) => project.default_for.includes(caller.user))?.name ?? "default";
          const blank = {
            ...FIRST_VALUES,
            type: "training",
            project: query.project ?? own,
            ...(cards?.some((card) => !card.mig) ? {} : { "resources.gpu": "none" }),
            ...(query.config ? { "resources.gpu": "config", config: query.config } : {}),
          };
          const initial = source.data ? cloneOf(source.data, advice.data?.resources) : blank;
          return (
            <WorkloadForm
              key={JSON.stringify(query)}
              initial={initial}
              source={source.data}
              projects={open}
              cards={cards ?? []}
            />
          );
        }}
      </Loaded>
    </Page>
  );
}
