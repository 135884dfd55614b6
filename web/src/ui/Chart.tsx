import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { useTheme } from "../lib/theme";

export interface Series {
  label: string;
  values: (number | null)[];
  /** A colour of tokens.css, such as "--accent". */
  colour: string;
  /** A bound, rather than a measurement. */
  dashed?: boolean;
}

interface ChartProps {
  title: string;
  /** Seconds since 1970, or with `steps`, plain numbers. */
  x: number[];
  steps?: boolean;
  series: Series[];
  format: (value: number) => string;
  /** Ticks at powers of two, for bytes. */
  binary?: boolean;
  top?: number;
}

const HEIGHT = 180;
const POWERS_OF_TWO = Array.from({ length: 50 }, (_, power) => 2 ** power);

function timeTicks(_: uPlot, ticks: number[], _axis: number, _space: number, stepSeconds: number): string[] {
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
  const day = { month: "short", day: "numeric" } as const;
  const parts =
    stepSeconds >= 86400 ? day : stepSeconds >= 60 ? clock : ({ ...clock, second: "2-digit" } as const);
  return ticks.map((tick) => new Date(tick * 1000).toLocaleString(undefined, parts));
}

function optionsOf(
  { steps, series, format, binary, top = 0 }: ChartProps,
  element: HTMLElement,
): uPlot.Options {
  const style = getComputedStyle(element);
  const token = (name: string) => style.getPropertyValue(name).trim();
  const axis = { stroke: token("--muted"), font: `11px ${style.fontFamily}`, ticks: { show: false } };
  const fromZero: uPlot.Range.Function = (_, _min, max) => [0, Math.max((max ?? 0) * 1.08, top) || 1];
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 24, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: steps ? "steps" : "time" } },
    scales: { x: { time: !steps }, y: steps ? {} : { range: fromZero } },
    axes: [
      { ...axis, size: 28, space: 58, grid: { show: false }, ...(steps ? {} : { values: timeTicks }) },
      {
        ...axis,
        size: 62,
        grid: { stroke: token("--line"), width: 1 },
        values: (_, ticks) => ticks.map(format),
        ...(binary ? { incrs: POWERS_OF_TWO } : {}),
      },
    ],
    series: [
      steps
        ? { label: "Step" }
        : { label: "Time", value: (_, at) => (at == null ? "latest" : new Date(at * 1000).toLocaleString()) },
      ...series.map(
        ({ label, colour, dashed }): uPlot.Series => ({
          label,
          stroke: token(colour),
          width: dashed ? 1.5 : 2,
          points: { show: (plot) => !dashed && plot.data[0].length < 3 },
          ...(dashed ? { dash: [6, 5] } : steps ? {} : { fill: `${token(colour)}22` }),
          // Away from the pointer, the legend has the latest value.
          value: (plot, value, index, at) => {
            const shown = at == null ? [...(plot.data[index] ?? [])].findLast((item) => item != null) : value;
            return shown == null ? "–" : format(shown);
          },
        }),
      ),
    ],
  };
}

export function Chart(props: ChartProps) {
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const data: uPlot.AlignedData = [props.x, ...props.series.map((series) => series.values)];
  const shape = `${useTheme()} ${props.series.map((series) => series.label)}`;

  useEffect(() => {
    const element = holder.current;
    if (!element) return;
    const made = new uPlot(optionsOf(props, element), data, element);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    plot.current = made;
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [shape]);
  useEffect(() => plot.current?.setData(data));

  return (
    <figure class="card chart">
      <figcaption>{props.title}</figcaption>
      <div ref={holder} />
    </figure>
  );
}
