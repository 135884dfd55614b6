import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { asProblem } from "../api/client";
import type { Values } from "../lib/fields";
import { sentence } from "../lib/format";
import { usePath } from "../lib/router";
import { Store, useStore } from "../lib/store";
import { FormContext, focusFault, useForm } from "./form";
import { Notice, type Parent } from "./layout";

const shown = new Store<VNode | null>(null);
export const showDialog = (dialog: VNode): void => shown.set(dialog);

/** Dialogs live outside the pages, so that a live update cannot take one from under the user. */
export function DialogHost() {
  useLayoutEffect(() => () => shown.set(null), [usePath()]);
  return useStore(shown);
}

/** A 409 that the user may overrule: the server's sentence names the flag that would. */
interface Override {
  flag: string;
  label: string;
}

interface DialogProps {
  title: string;
  action: string;
  danger?: boolean;
  initial?: Values;
  override?: Override;
  onSubmit: (values: Values, overruled: boolean) => Promise<unknown>;
  children?: ComponentChildren;
}

function Modal({ title, children }: Parent & { title: string }) {
  const id = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={() => shown.set(null)}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

// The browser gives the focus back only if the dialog is closed before it is removed.
const close = (inside: Element) => inside.closest("dialog")?.close();

export function FormDialog({
  title,
  action,
  danger,
  initial = {},
  override,
  onSubmit,
  children,
}: DialogProps) {
  const form = useForm(initial);
  const [busy, setBusy] = useState(false);
  const [risk, setRisk] = useState<{ message: string; of: Values } | null>(null);
  // Consent holds only for the values that the warning was about.
  const overruled = risk?.of === form.values;

  const submit = async (element: HTMLFormElement) => {
    setBusy(true);
    try {
      await onSubmit(form.values, overruled);
      close(element);
    } catch (error) {
      const { status, message } = asProblem(error);
      const parts = message.split(/(?<=\.) /);
      const rest = parts.filter((part) => !override || !part.includes(override.flag));
      const mayOverrule = status === 409 && rest.length < parts.length;
      setRisk(mayOverrule ? { message: rest.join(" ") || message, of: form.values } : null);
      form.blame(mayOverrule ? null : error);
      focusFault(element);
    }
    setBusy(false);
  };

  return (
    <Modal title={title}>
      <form
        class="stack"
        onSubmit={(event) => {
          event.preventDefault();
          if (!busy) submit(event.currentTarget);
        }}
      >
        <FormContext.Provider value={form}>{children}</FormContext.Provider>
        {form.fault?.name === null && <Notice tone="bad">{form.fault.message}</Notice>}
        {risk && overruled && <Notice tone="bad">{sentence(risk.message)}</Notice>}
        <div class="row end">
          <button type="button" class="button" onClick={(event) => close(event.currentTarget)}>
            Close
          </button>
          <button
            type="submit"
            class={danger || overruled ? "button danger" : "button primary"}
            aria-busy={busy}
          >
            {overruled ? override?.label : action}
          </button>
        </div>
      </form>
    </Modal>
  );
}

/** Asks before something that cannot be undone. */
export function confirm(
  title: string,
  action: string,
  consequence: string,
  onSubmit: () => Promise<unknown>,
): void {
  showDialog(
    <FormDialog danger title={title} action={action} onSubmit={onSubmit}>
      <p>{consequence}</p>
    </FormDialog>,
  );
}
