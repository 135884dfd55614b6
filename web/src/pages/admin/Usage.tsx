import { useLive } from "../../api/live";
import type { Report, ReportKey, ReportRow } from "../../api/types";
import { csv, download } from "../../lib/files";
import { capitalized, hours, number, percent, sentence } from "../../lib/format";
import { useQuery, withQuery } from "../../lib/router";
import { Button, QuerySelect, QueryText } from "../../ui/controls";
import { Badge, Meter, Stat } from "../../ui/figures";
import { Card, Empty, Loaded, Notice, Page } from "../../ui/layout";
import { type Column, PagedTable } from "../../ui/Table";
import { DailyHours } from "./DailyHours";

const PERIODS: [string, string][] = [
  ["30d", "Last 30 days"],
  ["7d", "Last 7 days"],
  ["24h", "Last 24 hours"],
  ["90d", "Last 90 days"],
  ["365d", "Last year"],
];
const GROUPS: [string, string][] = [
  ["project,user,name", "By workload"],
  ["project", "By project"],
  ["user", "By user"],
  ["model", "By card"],
  ["day", "By day"],
];
const FIGURES = [
  "booked_gpu_hours",
  "used_gpu_hours",
  "wasted_gpu_hours",
  "unmeasured_gpu_hours",
  "busy_gpu_hours",
  "wasted_percent",
  "cost",
  "wasted_cost",
] as const;
const PACE = { restMs: 5000, everyMs: 30_000 };

/** The same columns as `gpuslice report -o csv`. */
function exportCsv({ since, until, by, rows }: Report): void {
  const keys = [...by, "simulated" as const, ...FIGURES];
  const table = [
    ["since", "until", ...keys],
    ...rows.map((row) => [since, until, ...keys.map((key) => row[key])]),
  ];
  download(`gpuslice-report-${until.slice(0, 10)}.csv`, csv(table));
}

function keyColumn(key: ReportKey, index: number, keys: ReportKey[]): Column<ReportRow> {
  const link = (row: ReportRow) => (
    <a class="name" href={withQuery("/workloads", { q: row.name, project: row.project })}>
      {row.name}
    </a>
  );
  return {
    title: key === "name" ? "Workload" : capitalized(key),
    class: index < keys.length - 1 ? "wide" : "",
    cell: key === "name" ? link : (row) => row[key],
  };
}

function Rows({ report, priced }: { report: Report; priced: boolean }) {
  const figure = (title: string, key: (typeof FIGURES)[number], format = hours): Column<ReportRow> => ({
    title,
    class: "end",
    cell: (row) => format(row[key]),
  });
  const columns = [
    ...report.by.map(keyColumn),
    report.totals.length > 1 && {
      title: "GPUs",
      cell: (row: ReportRow) => <Badge>{row.simulated ? "Simulated" : "Real"}</Badge>,
    },
    figure("Booked", "booked_gpu_hours"),
    figure("Used", "used_gpu_hours"),
    figure("Wasted", "wasted_gpu_hours"),
    {
      title: "Waste",
      cell: (row: ReportRow) => (
        <Meter tone="warning" part={row.wasted_percent ?? 0} whole={100}>
          {percent(row.wasted_percent)}
        </Meter>
      ),
    },
    figure("Unmeasured", "unmeasured_gpu_hours"),
    priced && figure("Cost", "cost", number),
    priced && figure("Wasted cost", "wasted_cost", number),
  ];
  return (
    <PagedTable
      label="GPU-hours"
      columns={columns}
      rows={report.rows}
      keyOf={(row) => JSON.stringify([row.simulated, ...report.by.map((key) => row[key])])}
    />
  );
}

function Totals({ total, mixed }: { total: ReportRow; mixed: boolean }) {
  const unit = mixed && total.simulated ? "simulated GPU-hours" : "GPU-hours";
  return (
    <div class="stats">
      <Stat label="Booked" value={hours(total.booked_gpu_hours)} unit={unit}>
        {total.cost != null && `They cost ${number(total.cost)}`}
      </Stat>
      <Stat label="Used" value={hours(total.used_gpu_hours)} unit={unit}>
        Memory or time, whichever is more
      </Stat>
      <Stat label="Wasted" value={hours(total.wasted_gpu_hours)} unit={unit}>
        {percent(total.wasted_percent)} of those measured
        {total.wasted_cost != null && `, costing ${number(total.wasted_cost)}`}
      </Stat>
      <Stat label="Unmeasured" value={hours(total.unmeasured_gpu_hours)} unit={unit}>
        Booked while there were no readings
      </Stat>
    </div>
  );
}

export function Usage() {
  const { since = "30d", until, by, project, user, price } = useQuery();
  const route = (keys?: string) =>
    withQuery("/api/v1/report", { since, until, by: keys, project, user, price });
  const report = useLive<Report>(route(by), PACE);
  const days = useLive<Report>(route("day"), PACE).data;
  const { data } = report;
  return (
    <Page
      title="Usage report"
      about="Who booked GPUs, and how much of that they used. A GPU-hour is one whole card for an hour."
      actions={
        data && (
          <Button icon="download" onClick={() => exportCsv(data)}>
            Export CSV
          </Button>
        )
      }
    >
      <div class="row filters">
        <QuerySelect name="since" label="Period" choices={PERIODS} />
        <QuerySelect name="by" label="Rows" choices={GROUPS} />
        <QueryText name="project" label="Project" search={false} />
        <QueryText name="user" label="User" search={false} />
        <QueryText name="price" label="Price of a GPU-hour" search={false} />
      </div>
      {data?.warnings.map((warning) => (
        <Notice key={warning} tone="warning">
          {sentence(warning)}
        </Notice>
      ))}
      {data?.totals.map((total) => (
        <Totals key={total.simulated} total={total} mixed={data.totals.length > 1} />
      ))}
      {days && days.rows.length > 0 && <DailyHours report={days} />}
      <Card flush>
        <Loaded from={report}>
          {(shown) =>
            shown.rows.length ? (
              <Rows report={shown} priced={Boolean(price)} />
            ) : (
              <Empty icon="chart" title="No GPU was booked in this period">
                Hours appear here as soon as a workload with a GPU runs.
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
