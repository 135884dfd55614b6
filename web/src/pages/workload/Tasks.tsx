import { useState } from "preact/hooks";
import { useLive } from "../../api/live";
import type { Task, Workload } from "../../api/types";
import { count, duration, elapsed, share } from "../../lib/format";
import { workloadPage, workloadRoute } from "../../lib/workloads";
import { STATE_TONES, StateBadge } from "../../ui/figures";
import { Icon } from "../../ui/Icon";
import { Card, Loaded } from "../../ui/layout";
import { type Column, Table, usePaged } from "../../ui/Table";

type Row = Task & { depth: number; children: number };
const MOST_INDENTS = 10;

/** Each task is followed by those that it called, unless it is folded. */
function inTreeOrder(tasks: Task[], folded: Set<number>): Row[] {
  const ids = new Set(tasks.map(({ id }) => id));
  const called = new Map<number | null, Task[]>();
  for (const task of tasks) {
    const caller = task.parent !== null && ids.has(task.parent) ? task.parent : null;
    if (!called.get(caller)?.push(task)) called.set(caller, [task]);
  }
  const below = (caller: number | null, depth: number): Row[] =>
    (called.get(caller) ?? []).flatMap((task) => [
      { ...task, depth, children: called.get(task.id)?.length ?? 0 },
      ...(folded.has(task.id) ? [] : below(task.id, depth + 1)),
    ]);
  return below(null, 0);
}

function Tree({ tasks, now, current }: { tasks: Task[]; now: number; current: number }) {
  const [folded, setFolded] = useState(new Set<number>());
  const [rows, pager] = usePaged(inTreeOrder(tasks, folded), 100);
  const at = (time: string | null) => (time ? Date.parse(time) : now);
  const start = tasks.reduce((first, task) => Math.min(first, at(task.created_at)), now);
  const span = tasks.reduce((last, task) => Math.max(last, at(task.finished_at)), start) - start;
  const between = (from: number, to: number) => ({
    left: share(from - start, span),
    width: share(to - from, span),
  });
  const toggle = (id: number) =>
    setFolded(new Set(folded.has(id) ? [...folded].filter((other) => other !== id) : [...folded, id]));

  const name = (row: Row) => (
    <div class="branch" style={{ paddingLeft: `${Math.min(row.depth, MOST_INDENTS) * 18}px` }}>
      {row.children ? (
        <button
          type="button"
          aria-expanded={!folded.has(row.id)}
          aria-label={`${count(row.children, "task")} of ${row.name}`}
          onClick={() => toggle(row.id)}
        >
          <Icon name="chevron" />
        </button>
      ) : (
        <span />
      )}
      <a href={workloadPage(row)} aria-current={row.id === current ? "true" : undefined}>
        {row.name}
      </a>
    </div>
  );
  const bar = ({ created_at, started_at, finished_at, state }: Row) => {
    const began = at(started_at ?? finished_at);
    const label = `Called after ${duration(at(created_at) - start)}, and waited ${duration(began - at(created_at))}`;
    return (
      <div class="timeline" role="img" aria-label={label} title={label}>
        <i class="waiting" style={between(at(created_at), began)} />
        {(started_at || finished_at) && (
          <i class={STATE_TONES[state]} style={between(began, at(finished_at))} />
        )}
      </div>
    );
  };
  const columns: Column<Row>[] = [
    { title: "Task", cell: name },
    {
      title: "State",
      cell: (row) => (
        <>
          <StateBadge state={row.state} /> <span class="muted small">{row.reason}</span>
        </>
      ),
    },
    { title: "GPU", class: "wide", cell: (row) => (row.gpu === "-" ? "" : row.gpu) },
    { title: "Ran for", class: "end", cell: (row) => duration(elapsed(row.started_at, row.finished_at)) },
    { title: `Timeline, over ${duration(span)}`, class: "fill", cell: bar },
  ];
  return (
    <>
      <Table label="Tasks" columns={columns} rows={rows} keyOf={({ id }) => id} />
      {pager}
    </>
  );
}

export function Tasks({ workload }: { workload: Workload }) {
  const root = workloadRoute({ id: workload.root ?? workload.id });
  const tree = useLive<{ now_ms: number; tasks: Task[] }>(`${root}/tree`, { everyMs: 2000 });
  return (
    <Card flush>
      <Loaded from={tree}>
        {({ tasks, now_ms }) => <Tree tasks={tasks} now={now_ms} current={workload.id} />}
      </Loaded>
    </Card>
  );
}
