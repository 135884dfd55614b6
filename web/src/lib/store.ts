import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside the components, and tells them when it changes. */
export class Store<T> {
  private listeners = new Set<() => void>();

  constructor(public value: T) {}

  set(value: T): void {
    if (value === this.value) return;
    this.value = value;
    for (const listener of [...this.listeners]) listener();
  }

  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setSeen] = useState(store.value);
  useLayoutEffect(() => {
    setSeen(store.value);
    return store.subscribe(() => setSeen(store.value));
  }, [store]);
  return store.value;
}

/** A store that outlasts the page and is shared between tabs, where the browser allows that. */
export function persistentStore(key: string): Store<string | null> {
  const store = new Store<string | null>(null);
  try {
    const storage = localStorage;
    store.set(storage.getItem(key));
    store.subscribe(() =>
      store.value === null ? storage.removeItem(key) : storage.setItem(key, store.value),
    );
    addEventListener("storage", () => store.set(storage.getItem(key)));
  } catch {
    // Storage is switched off, so the value lasts as long as the page.
  }
  return store;
}

export const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));
