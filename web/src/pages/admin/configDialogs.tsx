import { entryRoute, fullName, withNamespace } from "../../api/catalog";
import { call, Problem, send } from "../../api/client";
import type { Config, ConfigRequest, Resources } from "../../api/types";
import { type Document, edited, type FieldSpec, put, type Values, valuesOf } from "../../lib/fields";
import { confirm, FormDialog, showDialog } from "../../ui/dialogs";
import { Field, Fields } from "../../ui/fields";
import { Facts } from "../../ui/layout";
import { announce } from "../../ui/toasts";
import { useCards } from "../submit/cards";
import { ResourceFields } from "../submit/ResourceFields";
import { AMOUNTS, FIRST_VALUES, HOST, MODEL, resourcesOf, resourceValues } from "../submit/resources";

const NAME: FieldSpec = { name: "name", label: "Name" };
const ABOUT: FieldSpec[] = [
  { name: "description", label: "Description" },
  { name: "image", label: "Image", hint: "For jobs that name none" },
];

const valuesOfConfig = (config?: Config): Values =>
  config
    ? { ...valuesOf([NAME, ...ABOUT], config), ...resourceValues(config.resources ?? {}) }
    : FIRST_VALUES;

/** A config with training options takes its GPUs from those, and they are edited in files. */
const hasOptions = (config?: Config) => Boolean(config?.training_options?.length);

/** A whole config, or what has changed in one. There, null removes a field. */
function documentOfConfig(values: Values, config?: Config): Document {
  const before = valuesOfConfig(config);
  const document = withNamespace(edited([NAME, ...ABOUT], values, before));
  const resources = resourcesOf(values);
  if (config && JSON.stringify(resources) === JSON.stringify(resourcesOf(before))) return document;
  for (const [path, value] of resources) put(document, path, value);
  return document;
}

function ConfigFields({ config, named }: { config?: Config; named: boolean }) {
  const cards = useCards() ?? [];
  return (
    <>
      <Fields fields={named ? [NAME, ...ABOUT] : ABOUT} />
      {hasOptions(config) ? (
        <p class="muted">
          Change its training options with <code>gpuslice config update</code> or{" "}
          <code>gpuslice apply -f</code>.
        </p>
      ) : (
        <ResourceFields cards={cards} />
      )}
    </>
  );
}

/** A PATCH cannot take one amount out of `resources`, so new ones replace the config as it is now. */
async function replace(config: Config, change: Document): Promise<object> {
  const route = entryRoute("configs", config);
  if (!change.resources) return send("PATCH", route, change);
  const latest = await call<Config>(route);
  const { gpu, cpu, memory, ...others } = latest.resources ?? {};
  const { resources } = change as { resources: Resources };
  if (gpu?.view) put(change, "resources.gpu.view", gpu.view);
  return send("PUT", route, { ...latest, ...change, resources: { ...others, ...resources } });
}

/** Without a config, it makes one. */
export function editConfig(config?: Config): void {
  const submit = async (values: Values) => {
    const change = documentOfConfig(values, config);
    const saved = config
      ? replace(config, change)
      : send<object>("POST", "/v1/customization/configs", change);
    announce(`Saved ${values.name}.`, await saved);
  };
  showDialog(
    <FormDialog
      title={config ? `Edit ${fullName(config)}` : "New config"}
      action="Save"
      initial={valuesOfConfig(config)}
      onSubmit={submit}
    >
      <ConfigFields config={config} named={!config} />
    </FormDialog>,
  );
}

export const deleteEntry = (kind: "configs" | "targets", entry: Pick<Config, "name" | "namespace">): void =>
  confirm(`Delete ${fullName(entry)}?`, "Delete it", "Jobs that were accepted with it carry on.", () =>
    send("DELETE", entryRoute(kind, entry)),
  );

export function requestConfig(): void {
  const submit = async (values: Values) => {
    const body = { config: documentOfConfig(values), reason: values.reason || null };
    announce(`Asked for ${values.name}.`, await send("POST", "/api/v1/config-requests", body));
  };
  showDialog(
    <FormDialog title="Ask for a config" action="Ask" initial={FIRST_VALUES} onSubmit={submit}>
      <ConfigFields named />
      <Field name="reason" label="Why you need it" />
    </FormDialog>,
  );
}

export const answer = (request: ConfigRequest, verb: string, body = {}): Promise<{ warnings?: string[] }> =>
  send("POST", `/api/v1/config-requests/${request.id}/${verb}`, body);

/** An admin must see all that was asked for, also a command or volumes, for which the form has no field. */
function Unlisted({ name, namespace, description, resources, ...rest }: Config) {
  const { gpu, cpu, memory, ...otherResources } = resources ?? {};
  const stated = Object.entries({ ...otherResources, ...rest }).filter(
    ([, value]) => value != null && String(value),
  );
  if (!stated.length) return null;
  return (
    <Facts facts={stated.map(([key, value]) => [key, <code key={key}>{JSON.stringify(value)}</code>])} />
  );
}

export function approve(request: ConfigRequest): void {
  const submit = async (values: Values) => {
    const asked = valuesOfConfig(request.config);
    const shown = [MODEL, ...(AMOUNTS[values["resources.gpu"] ?? ""] ?? []), ...HOST];
    const emptied = shown.find(({ name }) => asked[name] && !values[name]?.trim());
    if (emptied)
      throw new Problem("This can be changed now, and removed once it is approved.", 400, emptied.name);
    const body = { config: documentOfConfig(values, request.config), message: values.message || null };
    announce(`Approved ${request.name}.`, await answer(request, "approve", body));
  };
  showDialog(
    <FormDialog
      title={`Approve ${request.name}?`}
      action="Approve"
      initial={valuesOfConfig(request.config)}
      onSubmit={submit}
    >
      <p>Every user can then run it. You may change it first.</p>
      <Unlisted {...request.config} />
      <ConfigFields named config={request.config} />
      <Field name="message" label={`Message for ${request.user}`} />
    </FormDialog>,
  );
}

export const decline = (request: ConfigRequest): void =>
  showDialog(
    <FormDialog
      danger
      title={`Decline ${request.name}?`}
      action="Decline"
      onSubmit={({ message }) => answer(request, "decline", { message: message || null })}
    >
      <Field name="message" label={`Message for ${request.user}`} />
    </FormDialog>,
  );
