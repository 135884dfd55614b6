import { Store, useStore } from "./store";

export type Parameters = Record<string, string | number | boolean | null | undefined>;

const address = new Store(new URL(location.href));
addEventListener("popstate", () => address.set(new URL(location.href)));

// Plain links, so that every way of opening one in a new tab works.
document.addEventListener("click", (event) => {
  const link = (event.target as Element).closest("a");
  const modified = event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
  if (!link || modified || link.target || link.download || link.hash || link.origin !== location.origin)
    return;
  event.preventDefault();
  navigate(link.href);
});

export function navigate(to: string, { replace = false } = {}): void {
  history[replace ? "replaceState" : "pushState"](null, "", to);
  address.set(new URL(location.href));
}

/** Leaves out the parameters that are empty. */
export function withQuery(path: string, parameters: Parameters): string {
  const stated = Object.entries(parameters).filter(([, value]) => value);
  const query = new URLSearchParams(stated.map(([key, value]) => [key, String(value)])).toString();
  return query ? `${path}?${query}` : path;
}

/** The present address, with some of its parameters changed. */
export function here(changes: Parameters): string {
  const { pathname, searchParams } = address.value;
  return withQuery(pathname, { ...Object.fromEntries(searchParams), ...changes });
}

/** A changed filter starts again at the first page, and adds nothing to the history. */
export function setQuery(changes: Parameters): void {
  navigate(here({ page: null, ...changes }), { replace: true });
}

export const usePath = (): string => useStore(address).pathname.replace(/(.)\/+$/, "$1");

export const useQuery = (): Record<string, string | undefined> =>
  Object.fromEntries(useStore(address).searchParams);

/** A parameter that counts from 1, or null for anything else. */
export const ordinal = (text?: string): number | null =>
  /^[1-9]\d{0,8}$/.test(text ?? "") ? Number(text) : null;
