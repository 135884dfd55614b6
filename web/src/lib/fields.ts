/** Forms hold text under the API's own paths, such as "resources.cpu.request". */

import { bytesText, coresText, durationText } from "./quantity";
import { textOf } from "./shell";

export type Values = Record<string, string | undefined>;
export type Document = Record<string, unknown>;

export interface FieldSpec {
  name: string;
  label: string;
  /** A list has an item on each line, and a switch is "on" or empty. */
  kind?: "list" | "switch" | "bytes" | "cores" | "duration";
  choices?: (string | [string, string])[];
  hint?: string;
  placeholder?: string;
  flag?: string;
}

export const lines = (text = ""): string[] => text.split("\n").filter((line) => line.trim());

/** Null stands for an empty field. */
function typedValue(field: FieldSpec, values: Values): string | string[] | boolean | null {
  const text = values[field.name] ?? "";
  if (field.kind === "switch") return Boolean(text);
  return field.kind === "list" ? lines(text) : text.trim() || null;
}

export const isStated = (field: FieldSpec, values: Values): boolean => Boolean(values[field.name]?.trim());

export function put(document: Document, path: string, value: unknown): void {
  const [key = "", ...rest] = path.split(".");
  if (!rest.length) document[key] = value;
  else {
    document[key] ??= {};
    put(document[key] as Document, rest.join("."), value);
  }
}

export function documentOf(fields: FieldSpec[], values: Values): Document {
  const document = {};
  for (const field of fields) put(document, field.name, typedValue(field, values));
  return document;
}

export const stated = (fields: FieldSpec[], values: Values): Document =>
  documentOf(
    fields.filter((field) => isStated(field, values)),
    values,
  );

/** Only what was edited, so that somebody else's change to the rest is not undone. */
export const edited = (fields: FieldSpec[], values: Values, before: Values): Document =>
  documentOf(
    fields.filter(({ name }) => (values[name] ?? "") !== (before[name] ?? "")),
    values,
  );

const QUANTITIES = {
  bytes: ["_bytes", bytesText],
  cores: ["_millis", coresText],
  duration: ["_ms", durationText],
} as const;

/** In an answer, a quantity's name ends with its unit. */
const storedName = ({ name, kind }: FieldSpec): string =>
  kind && kind !== "list" && kind !== "switch" ? name + QUANTITIES[kind][0] : name;

/** Fills a form from an answer. */
export function valuesOf(fields: FieldSpec[], answer: object): Values {
  const at = (path: string) =>
    path.split(".").reduce<unknown>((part, key) => (part as Document | null)?.[key], answer);
  const text = (field: FieldSpec): string => {
    const { name, kind } = field;
    if (kind === "switch") return at(name) ? "on" : "";
    if (kind === "list") return ((at(name) ?? []) as string[]).map(textOf).join("\n");
    if (kind) return QUANTITIES[kind][1](at(storedName(field)) as number | null);
    const value = at(name) ?? "";
    return typeof value === "number" ? String(value) : textOf(value as string);
  };
  return Object.fromEntries(fields.map((field) => [field.name, text(field)]));
}
