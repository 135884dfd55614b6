import { fullName, useCatalog } from "../../api/catalog";
import { useCaller } from "../../api/session";
import type { Config } from "../../api/types";
import { sentence } from "../../lib/format";
import { useQuery, withQuery } from "../../lib/router";
import { gpuSummary, resourceSummary } from "../../lib/workloads";
import { Button, QueryText } from "../../ui/controls";
import { Badge } from "../../ui/figures";
import { Card, Empty, Loaded, Page } from "../../ui/layout";
import { type Column, PagedTable } from "../../ui/Table";
import { deleteEntry, editConfig, requestConfig } from "./configDialogs";

export const Shape = ({ resources, training_options: options = [] }: Config) =>
  options.length ? (
    <div>
      {options.map(({ training_type, finetuning_type, num_gpus, num_nodes = 1, runnable }) => (
        <div key={training_type + finetuning_type} class={runnable === false ? "muted" : ""}>
          {training_type}/{finetuning_type}: {gpuSummary({ ...resources?.gpu, count: num_gpus })}
          {num_nodes > 1 && ` on each of ${num_nodes} nodes`}
        </div>
      ))}
    </div>
  ) : (
    resourceSummary(resources)
  );

export const Described = (entry: Pick<Config, "name" | "namespace" | "description">) => (
  <>
    <strong>{fullName(entry)}</strong>
    <div class="muted small">{entry.description}</div>
  </>
);

export function useMatching<Entry extends Pick<Config, "name" | "namespace" | "description">>(): (
  entries: Entry[],
) => Entry[] {
  const wanted = useQuery().q?.trim().toLowerCase() ?? "";
  return (entries) =>
    entries.filter((entry) => `${fullName(entry)} ${entry.description ?? ""}`.toLowerCase().includes(wanted));
}

export function Configs() {
  const { admin } = useCaller();
  const configs = useCatalog("configs");
  const matching = useMatching<Config>();
  const actions = (config: Config) => (
    <>
      {config.runnable && (
        <a
          class="button quiet"
          aria-label={`Run ${config.name}`}
          href={withQuery("/new", { config: fullName(config) })}
        >
          Run
        </a>
      )}
      {admin && (
        <Button kind="quiet" label={`Edit ${config.name}`} onClick={() => editConfig(config)}>
          Edit
        </Button>
      )}
      {admin && (
        <Button kind="quiet" label={`Delete ${config.name}`} onClick={() => deleteEntry("configs", config)}>
          Delete
        </Button>
      )}
    </>
  );
  const columns: Column<Config>[] = [
    { title: "Config", class: "prose", cell: Described },
    { title: "Gives", cell: Shape },
    {
      title: "Target",
      class: "prose wide",
      cell: ({ target }) => (typeof target === "object" && target ? fullName(target) : target),
    },
    {
      title: "Here",
      class: "prose",
      cell: ({ runnable, reason }) =>
        runnable ? (
          <Badge tone="good">Can run</Badge>
        ) : (
          <>
            <Badge tone="warning">Cannot run</Badge>
            <div class="muted small">{sentence(reason ?? "")}</div>
          </>
        ),
    },
    { title: "", class: "end", cell: actions },
  ];
  const add = admin ? (
    <Button kind="primary" icon="plus" onClick={() => editConfig()}>
      New config
    </Button>
  ) : (
    <Button kind="primary" onClick={requestConfig}>
      Ask for a config
    </Button>
  );
  return (
    <Page
      title="Configs"
      about="The shapes of job that admins offer. A change leaves accepted jobs as they are."
      actions={add}
    >
      <Card flush actions={configs.data?.length ? <QueryText label="Search configs" /> : null}>
        <Loaded from={configs}>
          {(all) =>
            matching(all).length ? (
              <PagedTable
                label="Configs"
                columns={columns}
                rows={matching(all).sort((a, b) => Number(b.runnable) - Number(a.runnable))}
                keyOf={fullName}
              />
            ) : (
              <Empty icon="sliders" title={all.length ? "No config matches" : "There are no configs yet"}>
                {!all.length &&
                  "A config names a size, such as a quarter of a GPU with 2 cores, so that users need only pick one."}
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
