import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import type { Live } from "../api/live";
import { sentence } from "../lib/format";
import { Icon, type IconName } from "./Icon";

export type Tone = "neutral" | "info" | "good" | "warning" | "bad";
export interface Parent {
  children?: ComponentChildren;
}

interface PageProps extends Parent {
  title: string;
  above?: ComponentChildren;
  beside?: ComponentChildren;
  about?: ComponentChildren;
  actions?: ComponentChildren;
}

export function Page({ title, above, beside, about, actions, children }: PageProps) {
  useEffect(() => {
    document.title = `${title} · gpuslice`;
  }, [title]);
  return (
    <>
      <div class="page-head">
        <div>
          {above}
          <div class="row">
            <h1>{title}</h1>
            {beside}
          </div>
          {about && <p class="muted">{about}</p>}
        </div>
        <div class="row">{actions}</div>
      </div>
      {children}
    </>
  );
}

/** With `flush`, a table or list reaches the card's edges. */
export function Card(props: Parent & { title?: string; actions?: ComponentChildren; flush?: boolean }) {
  return (
    <section class="card" aria-label={props.title}>
      {(props.title || props.actions) && (
        <div class="card-head">
          {props.title && <h2>{props.title}</h2>}
          {props.actions && <div class="row">{props.actions}</div>}
        </div>
      )}
      <div class={props.flush ? "" : "card-body stack"}>{props.children}</div>
    </section>
  );
}

export const Empty = ({ icon, title, children }: Parent & { icon: IconName; title: string }) => (
  <div class="empty">
    <Icon name={icon} />
    <strong>{title}</strong>
    {children}
  </div>
);

const NOTICE_ICONS = {
  neutral: "info",
  info: "info",
  good: "check",
  warning: "warning",
  bad: "warning",
} as const;

export const Notice = ({ tone, children }: Parent & { tone: Tone }) => (
  <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
    <Icon name={NOTICE_ICONS[tone]} />
    <div>{children}</div>
  </div>
);

/** Shows an answer once it is there, and until then why it is not. */
export function Loaded<T>({ from, children }: { from: Live<T>; children: (data: T) => ComponentChildren }) {
  if (from.data !== undefined) return <>{children(from.data)}</>;
  if (!from.problem) return <div class="skeleton" role="status" aria-label="Loading" />;
  return (
    <div class="card-body">
      <Notice tone={from.problem.status === 403 ? "neutral" : "bad"}>{sentence(from.problem.message)}</Notice>
    </div>
  );
}

/** Leaves out the facts that are empty. */
export const Facts = ({ facts }: { facts: [string, ComponentChildren][] }) => (
  <dl class="facts">
    {facts.map(([name, value]) =>
      value || value === 0 ? (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ) : null,
    )}
  </dl>
);

export const Tabs = ({
  label,
  tabs,
}: {
  label: string;
  tabs: { name: string; href: string; current: boolean }[];
}) => (
  <nav class="tabs" aria-label={label}>
    {tabs.map(({ name, href, current }) => (
      <a key={href} href={href} aria-current={current ? "page" : undefined}>
        {name}
      </a>
    ))}
  </nav>
);
