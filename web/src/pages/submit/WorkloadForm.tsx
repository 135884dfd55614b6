import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { asProblem, send } from "../../api/client";
import type { Gpu, Project, Workload } from "../../api/types";
import { isStated, type Values } from "../../lib/fields";
import { sentence } from "../../lib/format";
import { navigate } from "../../lib/router";
import { resourceSummary, workloadPage } from "../../lib/workloads";
import { CommandLine } from "../../ui/controls";
import { Field, Fields, Tiles } from "../../ui/fields";
import { type Fault, FormContext, focusFault, useForm } from "../../ui/form";
import { Card, Notice } from "../../ui/layout";
import { announce, toast } from "../../ui/toasts";
import { ConfigChoice } from "./ConfigChoice";
import { type Trial, useDryRun } from "./dryRun";
import { BASICS, DETAILS, PLACEMENT, PORTS } from "./options";
import { ResourceFields } from "./ResourceFields";
import { commandLineOf, workloadOf } from "./spec";

const TYPES = [
  { value: "training", title: "Training", about: "Runs to its end, and may borrow idle quota" },
  { value: "workspace", title: "Workspace", about: "A notebook or a shell, within quota" },
  { value: "inference", title: "Inference", about: "A service, restarted when it ends" },
];

function Verdict({
  trial,
  fault,
  labels,
}: {
  trial: Trial;
  fault: Fault | null;
  labels: Map<string, string>;
}) {
  const { workload } = trial;
  if (fault)
    return (
      <Notice tone="bad">
        {fault.name ? `It would be refused. See “${labels.get(fault.name)}”.` : fault.message}
      </Notice>
    );
  if (!workload) return <Notice tone="neutral">Checking whether it would start…</Notice>;
  return (
    <>
      <Notice tone={workload.starts_now ? "good" : "warning"}>
        <strong>{workload.starts_now ? "It would start now." : "It would wait."}</strong> {workload.message}
      </Notice>
      <p>{resourceSummary(workload.resources)}</p>
      {[...(workload.warnings ?? []), ...(workload.notes ?? [])].map((text) => (
        <p key={text} class="muted small">
          {sentence(text)}
        </p>
      ))}
    </>
  );
}

interface FormProps {
  initial: Values;
  source?: Workload;
  projects: Project[];
  cards: Gpu[];
}

// crypto.randomUUID is missing from pages that came by plain HTTP from another machine.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function WorkloadForm({ initial, source, projects, cards }: FormProps) {
  const form = useForm(initial);
  const { values, fault } = form;
  const [sent, setSent] = useState<"no" | "busy" | "refused">("no");
  const project = projects.find(({ name }) => name === values.project);
  const configsOnly = project?.configs_only ?? false;
  const draft = {
    values: { ...values, overridesConfig: project?.default_config ?? "" },
    configsOnly,
    source,
  };
  const body = workloadOf(draft);
  // Until it is submitted, a missing command is no reason not to say whether the rest would start.
  const incomplete = sent === "no" && !body.command && !body.shell && !body.image;
  const trial = useDryRun(
    incomplete ? { ...body, command: ["true"], suffix: !body.name || body.suffix } : body,
    ({ problem }) => form.blame(problem),
  );
  // Sending the same form again after a lost answer makes no second workload.
  const key = useMemo(newKey, [JSON.stringify(body)]);

  const more = useRef<HTMLDetailsElement>(null);
  const withPorts = values.type !== "training";
  const details = [...(withPorts ? [] : PORTS), ...DETAILS, ...(configsOnly ? [] : PLACEMENT)];
  const switchesLast = details.toSorted((a, b) => Number(a.kind === "switch") - Number(b.kind === "switch"));
  const nStated = details.filter((field) => isStated(field, values)).length;
  useEffect(() => {
    if (more.current && details.some(({ name }) => name === fault?.name)) more.current.open = true;
  }, [fault?.name]);

  const submit = async (element: HTMLFormElement) => {
    setSent("busy");
    try {
      const made = await send<Workload>("POST", "/api/v1/workloads", body, { "Idempotency-Key": key });
      announce(`Submitted ${made.name}.`, made);
      navigate(workloadPage(made));
    } catch (error) {
      setSent("refused");
      // A failure that a dry run does not meet would be gone from the form within seconds.
      const { status, message } = asProblem(error);
      if (!status || status >= 500) toast(sentence(message), "bad");
      form.blame(error);
      focusFault(element);
    }
  };

  return (
    <form
      class="split"
      onSubmit={(event) => {
        event.preventDefault();
        if (sent !== "busy") submit(event.currentTarget);
      }}
    >
      <FormContext.Provider value={form}>
        <div class="stack">
          <Card title="What to run">
            <Tiles name="type" label="Type" tiles={TYPES} />
            <div class="fields">
              <Field name="name" label="Name" hint="Runs of one name share their advice" />
              <Field
                name="project"
                label="Project"
                choices={[...new Set([...projects.map(({ name }) => name), values.project ?? ""])]}
              />
            </div>
            <Field
              code
              name="command"
              label="Command"
              placeholder={values.type === "workspace" ? "jupyter lab --no-browser" : "python train.py"}
            />
            <Fields fields={withPorts ? [...BASICS, ...PORTS] : BASICS} />
            {source?.snapshot && (
              <Notice tone="warning">
                The original ran from a snapshot. This runs the code as it is now.
              </Notice>
            )}
          </Card>
          <Card title="Compute resources">
            {configsOnly && (
              <Notice tone="info">In {values.project}, resources come only from configs.</Notice>
            )}
            {configsOnly ? (
              <ConfigChoice />
            ) : (
              <ResourceFields configs cards={cards} defaults={trial.workload?.resources} />
            )}
          </Card>
          <details ref={more} class="card">
            <summary>More options{nStated > 0 && <span class="muted"> · {nStated} set</span>}</summary>
            <div class="card-body">
              <Fields fields={switchesLast} />
            </div>
          </details>
        </div>
        <div class="sticky">
          <Card title="Summary">
            <div class="stack" aria-live="polite">
              <Verdict trial={trial} fault={fault} labels={form.labels} />
            </div>
            <h3>The same on the command line</h3>
            <CommandLine text={commandLineOf(draft, incomplete ? undefined : trial.workload?.series)} />
            <button type="submit" class="button primary" aria-busy={sent === "busy"}>
              Submit
            </button>
          </Card>
        </div>
      </FormContext.Provider>
    </form>
  );
}
