import { createContext } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { asProblem } from "../api/client";
import type { Values } from "../lib/fields";
import { capitalized, sentence } from "../lib/format";

export interface Fault {
  /** The field that it stands beside, or null if it is the whole form's. */
  name: string | null;
  message: string;
}

export interface Form {
  values: Values;
  change(changes: Values): void;
  fault: Fault | null;
  /** Puts an error of the server's beside its field. Null clears it. */
  blame(error: unknown): void;
  /** The labels of the fields that are on the page. */
  labels: Map<string, string>;
}

/** What can never run is blamed on `resources` as a whole, and its sentence names a flag. */
const FLAG_FIELDS: [RegExp, string][] = [
  [/--(gpu|mig)/, "resources.gpu"],
  [/--cpu/, "resources.cpu.request"],
  [/--memory/, "resources.memory.request"],
  [/--disk/, "resources.disk.size"],
  [/--nodes\b/, "nodes"],
  [/--node-selector/, "node_selectors"],
  [/no command/, "command"],
];

const withoutUnit = (path: string) => path.replace(/_(bytes|millis|ms)$/, "");

function locate(error: unknown, labels: Map<string, string>): Fault {
  const { field = "", message } = asProblem(error);
  const vague = !field || field === "resources";
  const flagged = FLAG_FIELDS.map(([flag, name]) => ({ at: message.search(flag), name }))
    .filter(({ at }) => at >= 0)
    .sort((a, b) => a.at - b.at)[0];
  let path = vague ? (flagged?.name ?? "") : withoutUnit(field.replace(/^config\.|\[\d+\]/g, ""));
  while (path && !labels.has(path)) path = path.slice(0, Math.max(path.lastIndexOf("."), 0));
  const text = path ? message.replace(/^[a-z_.]+: /, "") : message;
  const labelled = text.replace(
    /\bresources(\.\w+)+/g,
    (name) => labels.get(withoutUnit(name))?.toLowerCase() ?? name,
  );
  return { name: path || null, message: (labelled === text ? sentence : capitalized)(labelled) };
}

export function useForm(initial: Values): Form {
  const [values, setValues] = useState(initial);
  const [fault, setFault] = useState<Fault | null>(null);
  const labels = useRef(new Map<string, string>()).current;
  return {
    values,
    fault,
    labels,
    change: (changes) => setValues((old) => ({ ...old, ...changes })),
    blame: (error) => setFault(error ? locate(error, labels) : null),
  };
}

export const FormContext = createContext<Form | null>(null);

export function useFormContext(): Form {
  const form = useContext(FormContext);
  if (!form) throw new Error("A field must be inside a FormContext.");
  return form;
}

/** Tells the form that errors of this name have a place to stand. */
export function useField(name: string, label: string) {
  const { values, change, fault, labels } = useFormContext();
  useLayoutEffect(() => {
    labels.set(name, label);
    return () => void labels.delete(name);
  }, [name, label, labels]);
  return {
    value: values[name] ?? "",
    set: (value: string) => change({ [name]: value }),
    error: fault?.name === name ? fault.message : null,
  };
}

/** After a refusal, once the form has been drawn again. */
export function focusFault(form: HTMLElement): void {
  setTimeout(() => form.querySelector<HTMLElement>("[aria-invalid=true], .invalid :checked")?.focus());
}
