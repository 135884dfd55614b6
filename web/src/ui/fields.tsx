import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import type { FieldSpec } from "../lib/fields";
import { Options } from "./controls";
import { useField } from "./form";
import type { Parent } from "./layout";

const Remark = ({ id, error, hint }: { id: string; error: string | null; hint?: ComponentChildren }) => (
  <div id={id} class={error ? "remark error" : "remark"} aria-live="polite">
    {error ?? hint}
  </div>
);

interface FieldProps extends Omit<FieldSpec, "hint">, Parent {
  hint?: ComponentChildren;
  /** Code, on as many lines as it takes. */
  code?: boolean;
  secret?: boolean;
}

export function Field({ name, label, kind, choices, hint, placeholder, code, secret, children }: FieldProps) {
  const id = useId();
  const { value, set, error } = useField(name, label);
  const shared = { id, name, "aria-invalid": Boolean(error), "aria-describedby": `${id}-remark` };
  const onInput = (event: Event) => set((event.currentTarget as HTMLInputElement).value);
  const text = { ...shared, value, placeholder, onInput, spellcheck: false, autocapitalize: "off" as const };
  const remark = <Remark id={`${id}-remark`} error={error} hint={hint} />;
  if (kind === "switch") {
    return (
      <div class="field">
        <label class="switch">
          <input
            {...shared}
            type="checkbox"
            checked={Boolean(value)}
            onChange={() => set(value ? "" : "on")}
          />
          {label}
        </label>
        {remark}
      </div>
    );
  }
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <div class="control">
        {children}
        {choices ? (
          <select {...shared} value={value} onChange={onInput}>
            <Options choices={choices} />
          </select>
        ) : code || kind === "list" ? (
          <textarea {...text} rows={2} />
        ) : secret ? (
          <input {...text} type="password" autocomplete="off" />
        ) : (
          <input {...text} type="text" autocomplete="off" />
        )}
      </div>
      {remark}
    </div>
  );
}

export const Fields = ({ fields }: { fields: FieldSpec[] }) => (
  <div class="fields">
    {fields.map((field) => (
      <Field key={field.name} {...field} />
    ))}
  </div>
);

export interface Tile {
  value: string;
  title: string;
  about?: string;
  disabled?: boolean;
}

/** Radio buttons that look like cards. */
export function Tiles(props: {
  name: string;
  label: string;
  tiles: Tile[];
  onChoose?: (value: string) => void;
}) {
  const id = useId();
  const { value, set, error } = useField(props.name, props.label);
  return (
    <fieldset class={error ? "field invalid" : "field"} aria-describedby={id}>
      <legend>{props.label}</legend>
      <div class="tiles">
        {props.tiles.map((tile) => (
          <label key={tile.value} class="tile">
            <input
              type="radio"
              name={id}
              checked={value === tile.value}
              disabled={tile.disabled}
              onChange={() => (props.onChoose ?? set)(tile.value)}
            />
            <strong>{tile.title}</strong>
            {tile.about && <span class="muted small">{tile.about}</span>}
          </label>
        ))}
      </div>
      <Remark id={id} error={error} />
    </fieldset>
  );
}
