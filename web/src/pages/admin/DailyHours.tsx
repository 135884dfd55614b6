import type { Report, ReportRow } from "../../api/types";
import { hours, share, sum } from "../../lib/format";
import { Card } from "../../ui/layout";

const DAY_MS = 86_400_000;
const MOST_DAYS = 366;

/** Every day of the period, in UTC as the report has them, with or without hours. */
function daysOf({ since, until, rows }: Report): { day: string; rows: ReportRow[] }[] {
  const last = Math.floor((Date.parse(until) - 1) / DAY_MS);
  const length = Math.min(last - Math.floor(Date.parse(since) / DAY_MS) + 1, MOST_DAYS);
  return Array.from({ length }, (_, index) => {
    const day = new Date((last - length + 1 + index) * DAY_MS).toISOString().slice(0, 10);
    return { day, rows: rows.filter((row) => row.day === day) };
  });
}

export function DailyHours({ report }: { report: Report }) {
  const days = daysOf(report).map(({ day, rows }) => ({
    day,
    used: sum(rows, (row) => row.used_gpu_hours),
    wasted: sum(rows, (row) => row.wasted_gpu_hours),
  }));
  const most = Math.max(...days.map(({ used, wasted }) => used + wasted));
  const legend = (
    <div class="legend">
      <span>
        <i class="used" />
        Used
      </span>
      <span>
        <i class="wasted" />
        Wasted
      </span>
    </div>
  );
  return (
    <Card title="GPU-hours by day" actions={legend}>
      <div
        class="columns"
        role="img"
        aria-label={`At most ${hours(most)} GPU-hours a day. The rows by day have the figures.`}
      >
        <span class="muted small">{hours(most)}</span>
        {days.map(({ day, used, wasted }) => (
          <div key={day} title={`${day}: ${hours(used)} used, ${hours(wasted)} wasted`}>
            <i class="wasted" style={{ height: share(wasted, most) }} />
            <i class="used" style={{ height: share(used, most) }} />
          </div>
        ))}
      </div>
      <div class="row between muted small">
        <span>{days[0]?.day}</span>
        <span>{days.at(-1)?.day}</span>
      </div>
    </Card>
  );
}
