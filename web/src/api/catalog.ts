import { type Live, useLive } from "./live";
import type { Config, Target } from "./types";

type Kinds = { configs: Config; targets: Target };
type Named = { name: string; namespace?: string };
const PAGE_SIZE = 1000;

/** The whole catalog of a kind. It has at most 2,000 entries, which is two pages. */
export function useCatalog<Kind extends keyof Kinds>(kind: Kind): Live<Kinds[Kind][]> {
  type Page = { data: Kinds[Kind][]; pagination: { total_pages: number } };
  const path = `/v1/customization/${kind}?sort=name&page_size=${PAGE_SIZE}`;
  const first = useLive<Page>(path);
  const second = useLive<Page>((first.data?.pagination.total_pages ?? 0) > 1 ? `${path}&page=2` : null);
  return { ...first, data: first.data?.data.concat(second.data?.data ?? []) };
}

export const fullName = ({ name, namespace = "default" }: Named): string =>
  namespace === "default" ? name : `${namespace}/${name}`;

/** People write "meta/llama", and the API takes the two parts apart. */
export function withNamespace(document: Record<string, unknown>): Record<string, unknown> {
  const [, namespace, name] = /^([^/]+)\/(.+)$/.exec(String(document.name)) ?? [];
  return name ? { ...document, namespace, name } : document;
}

export const entryRoute = (kind: keyof Kinds, { name, namespace = "default" }: Named): string =>
  `/v1/customization/${kind}/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`;
