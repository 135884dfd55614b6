/** Numbers and times for people to read. What is unknown is a dash. */

export const MIB = 2 ** 20;
export const UNKNOWN = "–";
type Maybe = number | null | undefined;

const formats = [0, 1, 2, 3].map((digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }));
const dateTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const number = (value: Maybe, digits = 2): string =>
  value == null ? UNKNOWN : (formats[digits]?.format(value) ?? String(value));

export const percent = (value: Maybe): string => (value == null ? UNKNOWN : `${Math.round(value)}%`);

export const count = (value: number, noun: string): string =>
  `${number(value, 3)} ${noun}${value === 1 ? "" : "s"}`;

export const cores = (millis: Maybe): string => (millis == null ? UNKNOWN : count(millis / 1000, "core"));

export function hours(value: Maybe): string {
  if (value == null) return UNKNOWN;
  return value > 0 && value < 0.005 ? "<0.01" : number(value, value < 10 ? 2 : value < 1000 ? 1 : 0);
}

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const powerOf = (value: number) => Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), UNITS.length - 1);
const scaled = (value: number, power: number) =>
  number(value / 1024 ** power, value / 1024 ** power < 100 ? 1 : 0);

export const bytes = (value: Maybe): string =>
  value == null ? UNKNOWN : `${scaled(value, powerOf(value))} ${UNITS[powerOf(value)]}`;

export const mib = (value: Maybe): string => bytes(value == null ? null : value * MIB);

/** "6.2 of 10 GiB" */
export const bytesOf = (part: number, whole: number): string =>
  `${scaled(part, powerOf(whole))} of ${bytes(whole)}`;

export function duration(ms: Maybe): string {
  if (ms == null) return UNKNOWN;
  if (ms < 10_000) return `${number(Math.max(ms, 0) / 1000, 1)}s`;
  const seconds = Math.floor(ms / 1000);
  const pair = (big: number, bigUnit: string, small: number, smallUnit: string) =>
    `${Math.floor(big)}${bigUnit}${Math.floor(small) ? ` ${Math.floor(small)}${smallUnit}` : ""}`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return pair(seconds / 60, "m", seconds % 60, "s");
  if (seconds < 86400) return pair(seconds / 3600, "h", (seconds / 60) % 60, "m");
  return pair(seconds / 86400, "d", (seconds / 3600) % 24, "h");
}

/** Up to now, if there is no end yet. */
export const elapsed = (start: string | null, end: string | null = null): number | null =>
  start ? (end ? Date.parse(end) : Date.now()) - Date.parse(start) : null;

export function ago(time: string): string {
  const ms = Date.now() - Date.parse(time);
  return ms < 10_000 ? "just now" : `${duration(ms).split(" ")[0]} ago`;
}

export const moment = (time: string): string => dateTime.format(Date.parse(time));

const OPENING =
  /^(the|there|this|that|these|it|its|in|an?|no|not|only|you|your|expected|unknown|cannot|must|too)(?= )/;

/** The server's sentences start in lower case. Some start with a name, which must keep its case. */
export const sentence = (text: string): string => text.replace(OPENING, capitalized);

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

export const sum = <T>(items: T[], of: (item: T) => Maybe): number =>
  items.reduce((total, item) => total + (of(item) ?? 0), 0);

/** A CSS length, within 0 and 100%. */
export const share = (part: number, whole: number): string =>
  `${whole > 0 ? Math.min(Math.max((100 * part) / whole, 0), 100) : 0}%`;
