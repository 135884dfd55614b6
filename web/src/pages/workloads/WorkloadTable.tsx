import { useLive } from "../../api/live";
import { STATES } from "../../api/types";
import type { Found, Row } from "../../api/views";
import { bytesOf, duration, elapsed, MIB, number, percent, UNKNOWN } from "../../lib/format";
import { here, type Parameters, useQuery, withQuery } from "../../lib/router";
import { gpuSummary, isFinished, workloadPage } from "../../lib/workloads";
import { Ago, Badge, Meter, StateBadge } from "../../ui/figures";
import { Card, Empty, Loaded, Tabs } from "../../ui/layout";
import { type Column, PAGE_SIZE, Pager, Table, usePage } from "../../ui/Table";

const NEWEST_FIRST = "-id";

/** The page of workloads that the address asks for, within `scope`. */
export function useSearch(scope: Parameters) {
  const { state, sort } = useQuery();
  const offset = (usePage() - 1) * PAGE_SIZE;
  return useLive<Found>(withQuery("/api/v1/search", { ...scope, state, sort, offset, limit: PAGE_SIZE }), {
    everyMs: 3000,
  });
}

const Name = (row: Row) => (
  <>
    <a class="name" href={workloadPage(row)}>
      {row.name}
    </a>
    <div class="muted small">
      #{row.id} ·{" "}
      {row.members ? `${number(row.members.succeeded)} of ${number(row.members.total)} done` : row.type}
    </div>
  </>
);

const Status = ({ state, reason, message, alerts_firing, over_quota }: Row) => (
  <div title={message}>
    <StateBadge state={state} /> {alerts_firing > 0 && <Badge tone="warning">Alert</Badge>}
    <div class="muted small">{reason || (over_quota && "Above quota")}</div>
  </div>
);

function Memory({ state, request_mib: request, used_mib, peak_mib }: Row) {
  const used = isFinished(state) ? peak_mib : used_mib;
  if (!request || used == null) return <span class="muted">{UNKNOWN}</span>;
  return (
    <Meter part={used} whole={request} tone={used < request / 2 ? "warning" : "info"}>
      <span class="small">
        {bytesOf(used * MIB, request * MIB)}
        {isFinished(state) && <span class="muted"> at peak</span>}
      </span>
    </Meter>
  );
}

const ranFor = ({ state, started_at, finished_at }: Row) =>
  state === "Pending" || state === "Suspended" ? null : elapsed(started_at, finished_at);

const COLUMNS: Column<Row>[] = [
  { title: "Name", sort: "name", cell: Name },
  { title: "State", sort: "state", cell: Status },
  { title: "Project", sort: "project", class: "wide shared", cell: (row) => row.project },
  { title: "Owner", sort: "owner", class: "wide shared", cell: (row) => row.owner },
  { title: "GPU", class: "shared", cell: (row) => gpuSummary(row.resources.gpu) },
  { title: "GPU memory", class: "wide", cell: Memory },
  { title: "Compute", class: "end wide", cell: (row) => percent(row.utilization) },
  { title: "Ran for", sort: "-duration", class: "end wide", cell: (row) => duration(ranFor(row)) },
  { title: "Submitted", sort: "-id", class: "end wide", cell: (row) => <Ago time={row.created_at} /> },
];

export function StateTabs({ states }: Found) {
  const { state = "" } = useQuery();
  const tab = (name: string, value: string, total: number) => ({
    name: `${name} ${number(total)}`,
    href: here({ state: value, page: null }),
    current: state === value,
  });
  const present = STATES.filter((name) => states[name] || name === state);
  const all = present.reduce((total, name) => total + (states[name] ?? 0), 0);
  return (
    <Tabs
      label="States"
      tabs={[tab("All", "", all), ...present.map((name) => tab(name, name, states[name] ?? 0))]}
    />
  );
}

export function WorkloadTable({ found, members }: { found: Found; members?: boolean }) {
  const { sort = NEWEST_FIRST } = useQuery();
  const page = usePage();
  // An array's members all have the same project, owner and request.
  const columns = COLUMNS.filter((column) => !members || !column.class?.includes("shared"));
  return (
    <>
      {found.rows.length ? (
        <Table label="Workloads" columns={columns} rows={found.rows} keyOf={({ id }) => id} sorted={sort} />
      ) : (
        <Empty icon="search" title={found.total ? "This page is past the end" : "No workload matches"}>
          <a href={found.total ? here({ page: null }) : location.pathname}>
            {found.total ? "Go to the first" : "Clear the filters"}
          </a>
        </Empty>
      )}
      <Pager total={found.total} page={page} />
    </>
  );
}

export const Members = ({ array }: { array: { id: number } }) => (
  <Card flush title="Members">
    <Loaded from={useSearch({ parent: array.id })}>
      {(found) => (
        <>
          <StateTabs {...found} />
          <WorkloadTable members found={found} />
        </>
      )}
    </Loaded>
  </Card>
);
