/** Strokes on a grid of 20. */
const PATHS = {
  overview: "M3 4h14v4H3zM3 12h14v4H3zM9 4v4M13 12v4",
  list: "M7 5h10M7 10h10M7 15h10M3.5 5h.01M3.5 10h.01M3.5 15h.01",
  plus: "M10 4v12M4 10h12",
  folder: "M3 5h5l2 2h7v9H3z",
  sliders: "M3 6h7M14 6h3M3 14h3M10 14h7M12 4v4M8 12v4",
  target: "M10 2.5l7 3.5v8l-7 3.5L3 14V6zM3 6l7 3.5L17 6M10 9.5v8",
  inbox: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  server: "M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.01M6 14h.01",
  chart: "M3 3v14h14M7 13V9M11 13V5M15 13v-3",
  sun: "M13 10a3 3 0 1 1-6 0 3 3 0 0 1 6 0M10 2v2M10 16v2M2 10h2M16 10h2M4.5 4.5l1 1M14.5 14.5l1 1M4.5 15.5l1-1M14.5 5.5l1-1",
  moon: "M16.5 12A7 7 0 1 1 8 3.5 6 6 0 0 0 16.5 12",
  leave: "M8 3H4v14h4M13 6l4 4-4 4M8 10h9",
  search: "M14 9A5 5 0 1 1 4 9a5 5 0 0 1 10 0M13 13l4 4",
  copy: "M7 7h10v10H7zM13 7V3H3v10h4",
  check: "M4 10.5l4 4 8-9",
  close: "M5 5l10 10M15 5L5 15",
  warning: "M10 3l8 14H2zM10 8.5v3.5M10 14.5h.01",
  info: "M17.5 10a7.5 7.5 0 1 1-15 0 7.5 7.5 0 0 1 15 0M10 9.5v4M10 6.5h.01",
  clock: "M17.5 10a7.5 7.5 0 1 1-15 0 7.5 7.5 0 0 1 15 0M10 6v4l3 2",
  external: "M8 4H4v12h12v-4M12 3h5v5M17 3l-8 8",
  download: "M10 3v10M6 9l4 4 4-4M4 17h12",
  menu: "M3 5h14M3 10h14M3 15h14",
  chevron: "M6 8l4 4 4-4",
  up: "M10 15V5M6 9l4-4 4 4",
  down: "M10 5v10M6 11l4 4 4-4",
};

export type IconName = keyof typeof PATHS;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
    <path d={PATHS[name]} />
  </svg>
);
