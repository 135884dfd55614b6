import { asProblem } from "../api/client";
import { sentence } from "../lib/format";
import { Store, useStore } from "../lib/store";
import { Icon } from "./Icon";
import type { Tone } from "./layout";

interface Toast {
  text: string;
  tone: Tone;
}

const SHOWN_MS = 5000;
const MOST_SHOWN = 3;
const toasts = new Store<Toast[]>([]);
const dismiss = (toast: Toast) => toasts.set(toasts.value.filter((other) => other !== toast));

/** Good news goes by itself, and the rest stays until it has been read. */
export function toast(text: string, tone: Tone = "good"): void {
  const added = { text, tone };
  toasts.set([...toasts.value.filter((other) => other.text !== text), added].slice(-MOST_SHOWN));
  if (tone === "good") setTimeout(() => dismiss(added), SHOWN_MS);
}

/** Says that a change was made, with what the server has to add. */
export function announce(
  text: string,
  answer?: { warnings?: string[]; warning_message?: string | null },
): void {
  const warnings = [...(answer?.warnings ?? []), answer?.warning_message ?? ""].filter(Boolean);
  toast([text, ...warnings.map(sentence)].join(" "), warnings.length ? "warning" : "good");
}

export async function attempt(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    toast(sentence(asProblem(error).message), "bad");
  }
}

export const Toasts = () => (
  <div class="toasts" role="status">
    {useStore(toasts).map((shown) => (
      <div key={shown.text} class={`notice ${shown.tone}`}>
        <Icon name={shown.tone === "good" ? "check" : "warning"} />
        <div>{shown.text}</div>
        <button type="button" class="button quiet" aria-label="Dismiss" onClick={() => dismiss(shown)}>
          <Icon name="close" />
        </button>
      </div>
    ))}
  </div>
);
