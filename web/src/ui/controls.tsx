import { useEffect, useRef, useState } from "preact/hooks";
import { setQuery, useQuery } from "../lib/router";
import { Icon, type IconName } from "./Icon";
import type { Parent } from "./layout";
import { attempt } from "./toasts";

export type Choice = string | [value: string, label: string];
export const pairOf = (choice: Choice): [string, string] =>
  typeof choice === "string" ? [choice, choice] : choice;

interface ButtonProps extends Parent {
  onClick: () => unknown;
  kind?: "primary" | "danger" | "quiet";
  icon?: IconName;
  /** For a button whose text does not say enough by itself. */
  label?: string;
  pressed?: boolean;
}

/** Ignores clicks while `onClick` is at work, and shows what it throws. */
export function Button({ onClick, kind, icon, label, pressed, children }: ButtonProps) {
  const [busy, setBusy] = useState(false);
  const click = async () => {
    if (busy) return;
    setBusy(true);
    await attempt(onClick);
    setBusy(false);
  };
  return (
    <button
      type="button"
      class={`button ${kind ?? ""}`}
      aria-label={label}
      title={children ? undefined : label}
      aria-pressed={pressed}
      aria-busy={busy}
      onClick={click}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export const Options = ({ choices }: { choices: Choice[] }) => (
  <>
    {choices.map(pairOf).map(([value, label]) => (
      <option key={value} value={value}>
        {label}
      </option>
    ))}
  </>
);

/** A choice that lives in the address. The first is the default. */
export function QuerySelect({ name, label, choices }: { name: string; label: string; choices: Choice[] }) {
  const first = pairOf(choices[0] ?? "")[0];
  const value = useQuery()[name] ?? first;
  const known = choices.some((choice) => pairOf(choice)[0] === value);
  const choose = (chosen: string) => setQuery({ [name]: chosen === first ? null : chosen });
  return (
    <select aria-label={label} value={value} onChange={(event) => choose(event.currentTarget.value)}>
      <Options choices={known ? choices : [...choices, value]} />
    </select>
  );
}

const TYPING_PAUSE_MS = 150;

/** Text that lives in the address, from when the typing pauses. */
export function QueryText({
  name = "q",
  label,
  search = true,
}: {
  name?: string;
  label: string;
  search?: boolean;
}) {
  const value = useQuery()[name] ?? "";
  const [typed, setTyped] = useState<string | null>(null);
  useEffect(() => {
    if (typed === null) return;
    const timer = setTimeout(() => {
      setQuery({ [name]: typed });
      setTyped((latest) => (latest === typed ? null : latest));
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, name]);
  return (
    <span class={search ? "search" : ""}>
      {search && <Icon name="search" />}
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        maxLength={200}
        value={typed ?? value}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
    </span>
  );
}

export function CommandLine({ text }: { text: string }) {
  const code = useRef<HTMLElement>(null);
  const [copied, setCopied] = useState("");
  const copy = async () => {
    // Pages that came by plain HTTP from another machine have no clipboard API.
    if (navigator.clipboard) await navigator.clipboard.writeText(text);
    else if (code.current) {
      getSelection()?.selectAllChildren(code.current);
      if (!document.execCommand("copy")) return;
    }
    setCopied(text);
  };
  return (
    <div class="command">
      <code ref={code}>
        {/* A line must not break between the dashes of a flag. */}
        {text.split(/(?<= |^)(--[a-z-]+)/).map((piece, index) => (index % 2 ? <span>{piece}</span> : piece))}
      </code>
      <Button
        kind="quiet"
        icon={copied === text ? "check" : "copy"}
        label={copied === text ? "Copied" : "Copy"}
        onClick={copy}
      />
    </div>
  );
}
