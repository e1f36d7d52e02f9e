import { createStore } from "../data/store";

type Theme = "light" | "dark";

const KEY = "stepwatch-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

function apply(): Theme {
  const isDark = (localStorage.getItem(KEY) ?? (system.matches ? "dark" : "light")) === "dark";
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  return isDark ? "dark" : "light";
}

export const theme = createStore(apply());
system.addEventListener("change", () => theme.set(apply()));

export function toggleTheme() {
  localStorage.setItem(KEY, theme.get() === "dark" ? "light" : "dark");
  theme.set(apply());
}

/** A colour of the style sheet as #rrggbb, for a canvas. */
export function colour(name: string): string {
  const value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  return value.length === 4 ? value.replace(/[^#]/g, "$&$&") : value;
}

export const seriesColour = (index: number) => `series-${index % 12}`;

export const CANVAS_FONT = "11px Inter, system-ui, sans-serif";
