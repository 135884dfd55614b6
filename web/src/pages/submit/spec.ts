/** The form's values, as a workload for the API and as the command line that would make the same. */
import type { Resources, Workload } from "../../api/types";
import {
  type Document,
  type FieldSpec,
  isStated,
  lines,
  put,
  stated,
  type Values,
  valuesOf,
} from "../../lib/fields";
import { commandText, plainWords, quote, shellLine, textOf } from "../../lib/shell";
import { isFinished } from "../../lib/workloads";
import { BASICS, DETAILS, PLACEMENT, PORTS } from "./options";
import { resourceFlags, resourcesOf, resourceValues } from "./resources";

export interface Draft {
  values: Values;
  configsOnly: boolean;
  /** What it is a clone of. */
  source?: Workload;
}

export const usesConfig = ({ values, configsOnly }: Draft): boolean =>
  configsOnly || values["resources.gpu"] === "config";

/** Those whose value goes to the server as it is. */
function plainFields(draft: Draft): FieldSpec[] {
  const { values, configsOnly } = draft;
  const all = [...BASICS, ...PORTS, ...DETAILS, ...(configsOnly ? [] : PLACEMENT)];
  return all.filter((field) => isStated(field, values));
}

function commandOf({ values, source }: Draft): { words: string[]; replaces?: boolean } | { line: string } {
  const line = values.command?.trim() ?? "";
  if (source?.command && shellLine(source.command) === null && line === commandText(source.command)) {
    return { words: source.command.map(textOf), replaces: source.replace_entrypoint };
  }
  // Words after an image would go to its entrypoint, which is not what a field named Command promises.
  const words = line ? !values.image?.trim() && plainWords(line) : [];
  return words ? { words } : { line };
}

function configOf(draft: Draft): [string | undefined, string | undefined] {
  if (!usesConfig(draft)) return [draft.values.overridesConfig ? "none" : undefined, undefined];
  return [draft.values.config || undefined, draft.values.config_option || undefined];
}

export function workloadOf(draft: Draft): Document {
  const { values, source } = draft;
  const document = stated(plainFields(draft), values);
  const command = commandOf(draft);
  [document.config, document.config_option] = configOf(draft);
  document.name = values.name?.trim() || undefined;
  document.type = values.type;
  document.project = values.project || undefined;
  document.job_file = source?.job_file ?? undefined;
  if ("line" in command) document.shell = command.line;
  else if (command.words.length)
    Object.assign(document, { command: command.words, replace_entrypoint: command.replaces });
  if (!usesConfig(draft)) for (const [path, value] of resourcesOf(values)) put(document, path, value);
  return document;
}

export function commandLineOf(draft: Draft, name = "NAME"): string {
  const { values } = draft;
  const command = commandOf(draft);
  const [config, option] = configOf(draft);
  const flag = (key: string, value?: string) => (value ? [key, value] : []);
  const flagsOf = ({ name, kind, flag: key = "" }: FieldSpec) =>
    kind === "switch"
      ? [key]
      : (kind === "list" ? lines(values[name]) : [values[name]?.trim()]).flatMap((value) => flag(key, value));
  return [
    ...["gpuslice", "submit", values.name?.trim() || name],
    ...flag("--project", values.project),
    ...flag("--type", values.type === "training" && !values.service_type ? "" : values.type),
    ...flag("--config", config),
    ...flag("--config-option", option),
    ...(usesConfig(draft) ? [] : resourceFlags(values)),
    ...plainFields(draft).flatMap(flagsOf),
    ...("line" in command
      ? ["--command", command.line]
      : command.words.length
        ? ["--", ...command.words]
        : []),
  ]
    .map(quote)
    .join(" ");
}

/** The server shows these even where nobody stated them. */
const DEFAULTS: Values = { priority: "50", nodes: "1", grace_period: "10s", "resources.gpu.view": "slice" };

export function cloneOf(source: Workload, advised?: Resources): Values {
  const fields = [...BASICS, ...PORTS, ...DETAILS, ...PLACEMENT].filter((field) => field.name !== "after");
  const values = {
    ...valuesOf(fields, source),
    ...resourceValues(advised ?? source.asked ?? source.resources),
  };
  for (const name in DEFAULTS) if (values[name] === DEFAULTS[name]) values[name] = "";
  const fromConfig = source.config && !advised;
  return {
    ...values,
    // The same name keeps the history that advice learns from, but only one may be unfinished.
    name: source.series,
    suffix: source.name !== source.series || !isFinished(source.state) ? "on" : "",
    project: source.project,
    type: source.type ?? "training",
    command: commandText(source.command ?? []),
    config: source.config?.replace(/^default\//, "") ?? "",
    config_option: source.config_option ?? "",
    ...(fromConfig ? { "resources.gpu": "config" } : {}),
  };
}
