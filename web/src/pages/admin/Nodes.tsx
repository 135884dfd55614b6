import { send } from "../../api/client";
import { useLive } from "../../api/live";
import { useCaller } from "../../api/session";
import type { Cluster, Node } from "../../api/types";
import { lines, type Values } from "../../lib/fields";
import { bytesOf, number, sentence, sum } from "../../lib/format";
import { useQuery, withQuery } from "../../lib/router";
import { Button, QueryText } from "../../ui/controls";
import { FormDialog, showDialog } from "../../ui/dialogs";
import { Field, Fields } from "../../ui/fields";
import { Badge, Meter } from "../../ui/figures";
import { Card, Empty, Loaded, Page } from "../../ui/layout";
import { type Column, PagedTable } from "../../ui/Table";
import { announce } from "../../ui/toasts";
import { bookedShare, modelsOf } from "../overview/parts";
import { CONSENT } from "./projectDialogs";

const labelLines = (node: Node) => Object.entries(node.labels).map(([key, value]) => `${key}=${value}`);
const without = (items: string[], others: string[]) => items.filter((item) => !others.includes(item));

function changeOf(node: Node, values: Values) {
  const [labels, taints] = [values.labels, values.taints].map((text) =>
    lines(text).map((line) => line.trim()),
  ) as [string[], string[]];
  const pair = (line: string) => [line.split("=")[0], line.split("=").slice(1).join("=")];
  const removed = without(labelLines(node), labels).map((line) => [pair(line)[0], null]);
  const changed = [...removed, ...without(labels, labelLines(node)).map(pair)];
  const change = {
    labels: Object.fromEntries(changed),
    add_taints: without(taints, node.taints),
    remove_taints: without(node.taints, taints),
  };
  return changed.length + change.add_taints.length + change.remove_taints.length ? change : null;
}

function editNode(node: Node): void {
  const excluded = Object.fromEntries(node.gpus.map((gpu) => [gpu.uuid, gpu.excluded ? "on" : ""]));
  const submit = async (values: Values, yes: boolean) => {
    const change = changeOf(node, values);
    const toggled = node.gpus
      .filter((gpu) => Boolean(values[gpu.uuid]) !== gpu.excluded)
      .map((gpu) => [gpu.uuid, !gpu.excluded]);
    if (change)
      await send("PATCH", withQuery(`/api/v1/nodes/${encodeURIComponent(node.name)}`, { yes }), change);
    if (toggled.length)
      await send("PATCH", "/api/v1/settings", { excluded_gpus: Object.fromEntries(toggled) });
    announce(`Saved ${node.name}.`);
  };
  showDialog(
    <FormDialog
      title={`Edit ${node.name}`}
      action="Save"
      initial={{ labels: labelLines(node).join("\n"), taints: node.taints.join("\n"), ...excluded }}
      override={CONSENT}
      onSubmit={submit}
    >
      <Field kind="list" name="labels" label="Labels" hint="KEY=VALUE, one on each line" />
      <Field kind="list" name="taints" label="Taints" hint="KEY[=VALUE]:EFFECT, one on each line" />
      <Fields
        fields={node.gpus.map((gpu) => ({
          name: gpu.uuid,
          kind: "switch",
          label: `Keep new jobs off GPU ${gpu.index} (${gpu.model})`,
        }))}
      />
    </FormDialog>,
  );
}

function Condition({ gpus, gpu_problem, taints }: Node) {
  const problems = [
    gpu_problem,
    ...gpus.map((gpu) => (gpu.problem || gpu.excluded) && `GPU ${gpu.index}: ${gpu.problem || "excluded"}`),
  ];
  const stated = problems.filter((problem) => typeof problem === "string" && problem) as string[];
  return (
    <>
      {!stated.length && <Badge tone="good">Healthy</Badge>}{" "}
      {taints.map((taint) => (
        <Badge key={taint} tone="warning">
          {taint}
        </Badge>
      ))}
      {stated.map((problem) => (
        <div key={problem} class="error small">
          {sentence(problem)}
        </div>
      ))}
    </>
  );
}

function BookedGpus({ gpus }: Node) {
  const booked = sum(gpus, bookedShare);
  return gpus.length ? (
    <Meter part={booked} whole={gpus.length}>{`${number(booked)} of ${gpus.length}`}</Meter>
  ) : (
    "None"
  );
}

export function Nodes() {
  const { admin } = useCaller();
  const wanted = useQuery().q?.trim().toLowerCase() ?? "";
  const cluster = useLive<Cluster>("/api/v1/cluster", { restMs: 1000, everyMs: 5000 });
  const matches = (node: Node) =>
    [node.name, modelsOf(node), ...labelLines(node), ...node.taints].join(" ").toLowerCase().includes(wanted);
  const columns: (Column<Node> | false)[] = [
    {
      title: "Node",
      cell: (node) => (
        <>
          <a class="name" href={withQuery("/", { node: node.name })}>
            {node.name}
          </a>{" "}
          {node.autoscaled && <Badge>Autoscaled</Badge>}
          <div class="muted small">{modelsOf(node)}</div>
        </>
      ),
    },
    { title: "GPUs booked", cell: BookedGpus },
    {
      title: "Cores booked",
      class: "wide",
      cell: ({ cpu }) => (
        <Meter
          part={cpu.booked_millis}
          whole={cpu.total_millis}
        >{`${number(cpu.booked_millis / 1000, 1)} of ${number(cpu.total_millis / 1000, 1)}`}</Meter>
      ),
    },
    {
      title: "Memory booked",
      class: "wide",
      cell: ({ memory }) => (
        <Meter part={memory.booked_bytes} whole={memory.total_bytes}>
          {bytesOf(memory.booked_bytes, memory.total_bytes)}
        </Meter>
      ),
    },
    { title: "Driver", class: "wide", cell: (node) => node.driver_version },
    { title: "Condition", class: "prose", cell: Condition },
    admin && {
      title: "",
      class: "end",
      cell: (node) => (
        <Button kind="quiet" label={`Edit ${node.name}`} onClick={() => editNode(node)}>
          Edit
        </Button>
      ),
    },
  ];
  return (
    <Page title="Nodes" about="The machines, and how much of each is booked.">
      <Card flush actions={<QueryText label="Search names, cards, labels" />}>
        <Loaded from={cluster}>
          {({ nodes }) =>
            nodes.some(matches) ? (
              <PagedTable
                label="Nodes"
                columns={columns}
                rows={nodes.filter(matches)}
                keyOf={({ name }) => name}
              />
            ) : (
              <Empty icon="server" title={nodes.length ? "No node matches" : "The cluster has no nodes"} />
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
