import type { ComponentChildren } from "preact";
import type { ConfigRequest, State } from "../api/types";
import { ago, moment, share, UNKNOWN } from "../lib/format";
import type { Parent, Tone } from "./layout";

export const STATE_TONES: Record<State | ConfigRequest["state"], Tone> = {
  Pending: "warning",
  Starting: "info",
  Running: "info",
  Suspended: "neutral",
  Succeeded: "good",
  Failed: "bad",
  Cancelled: "neutral",
  Approved: "good",
  Declined: "bad",
  Withdrawn: "neutral",
};

export const Badge = ({ tone = "neutral", children }: Parent & { tone?: Tone }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

export const StateBadge = ({ state }: { state: keyof typeof STATE_TONES }) => (
  <span class={`badge state ${STATE_TONES[state]}`}>{state}</span>
);

export const Ago = ({ time }: { time: string | null }) =>
  time ? (
    <time dateTime={time} title={moment(time)}>
      {ago(time)}
    </time>
  ) : (
    UNKNOWN
  );

/** The text says what the bar shows. What exceeds `whole` is striped, as a loan is. */
export function Meter({
  part,
  whole,
  tone = "info",
  children,
}: Parent & { part: number; whole: number; tone?: Tone }) {
  const scale = Math.max(part, whole);
  return (
    <div class={`meter ${tone}`}>
      {children}
      <div class="track">
        <i style={{ width: share(Math.min(part, whole), scale) }} />
        {part > whole && <i class="over" style={{ width: share(part - whole, scale) }} />}
      </div>
    </div>
  );
}

export const Stat = (props: Parent & { label: string; value: ComponentChildren; unit?: string }) => (
  <section class="card stat" aria-label={props.label}>
    <span class="muted">{props.label}</span>
    <div>
      <strong>{props.value}</strong> <span class="muted">{props.unit}</span>
    </div>
    <div class="muted small">{props.children}</div>
  </section>
);
