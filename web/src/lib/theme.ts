import { persistentStore, Store, useStore } from "./store";

type Theme = "light" | "dark";

const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = (): Theme => (system.matches ? "dark" : "light");
const chosen = persistentStore("gpuslice.theme");
const theme = new Store<Theme>("light");

function apply(): void {
  const wanted = chosen.value === "light" || chosen.value === "dark" ? chosen.value : systemTheme();
  document.documentElement.dataset.theme = wanted;
  theme.set(wanted);
}

apply();
chosen.subscribe(apply);
system.addEventListener("change", apply);

export const useTheme = (): Theme => useStore(theme);

/** Going back to the system's theme also goes back to following it. */
export function toggleTheme(): void {
  const other = theme.value === "dark" ? "light" : "dark";
  chosen.set(other === systemTheme() ? null : other);
}
