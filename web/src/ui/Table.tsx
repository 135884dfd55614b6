import type { ComponentChildren } from "preact";
import { number } from "../lib/format";
import { here, navigate, ordinal, setQuery, useQuery } from "../lib/router";
import { Icon } from "./Icon";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** Its value of the parameter `sort`. With a minus, the first click sorts downwards. */
  sort?: string;
  /** "end" for numbers and buttons, "wide" to leave it out on a phone, "prose" to let it wrap. */
  class?: string;
}

interface TableProps<Row> {
  label: string;
  columns: (Column<Row> | false)[];
  rows: Row[];
  keyOf: (row: Row) => string | number;
  sorted?: string;
}

function Heading<Row>({ column, sorted = "" }: { column: Column<Row>; sorted?: string }) {
  const key = column.sort?.replace("-", "");
  const direction = sorted === key ? "ascending" : sorted === `-${key}` ? "descending" : undefined;
  const next = direction ? (direction === "ascending" ? `-${key}` : key) : column.sort;
  return (
    <th scope="col" class={column.class} aria-sort={direction}>
      {key ? (
        <button type="button" onClick={() => setQuery({ sort: next })}>
          {column.title}
          {direction && <Icon name={direction === "ascending" ? "up" : "down"} />}
        </button>
      ) : (
        column.title || <span class="unseen">Actions</span>
      )}
    </th>
  );
}

export function Table<Row>({ label, columns, rows, keyOf, sorted }: TableProps<Row>) {
  const shown = columns.filter((column) => column !== false);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <div class="table" tabIndex={0}>
      <table aria-label={label}>
        <thead>
          <tr>
            {shown.map((column) => (
              <Heading key={column.title} column={column} sorted={sorted} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {shown.map((column) => (
                <td key={column.title} class={column.class}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export const PAGE_SIZE = 50;

export const usePage = (): number => ordinal(useQuery().page) ?? 1;

export function Pager({ total, page, size = PAGE_SIZE }: { total: number; page: number; size?: number }) {
  const last = Math.max(Math.ceil(total / size), 1);
  if (last === 1 && page === 1) return null;
  // A disabled button would drop the keyboard's focus on reaching either end.
  const step = (label: string, to: number) => (
    <button
      type="button"
      class="button"
      aria-disabled={to === page}
      onClick={() => to !== page && navigate(here({ page: to > 1 && to }))}
    >
      {label}
    </button>
  );
  return (
    <nav class="pager" aria-label="Pages">
      <span class="muted" aria-live="polite">
        {number(Math.min((page - 1) * size + 1, total))}–{number(Math.min(page * size, total))} of{" "}
        {number(total)}
      </span>
      <div class="row">
        {step("First", 1)}
        {step("Previous", Math.min(Math.max(page - 1, 1), last))}
        {step("Next", Math.min(page + 1, last))}
        {step("Last", last)}
      </div>
    </nav>
  );
}

/** One page of a list that the browser holds whole. */
export function usePaged<Row>(all: Row[], size = PAGE_SIZE): [Row[], ComponentChildren] {
  const page = Math.min(usePage(), Math.max(Math.ceil(all.length / size), 1));
  return [
    all.slice((page - 1) * size, page * size),
    <Pager key="pager" total={all.length} page={page} size={size} />,
  ];
}

export function PagedTable<Row>(props: TableProps<Row>) {
  const [rows, pager] = usePaged(props.rows);
  return (
    <>
      <Table {...props} rows={rows} />
      {pager}
    </>
  );
}
