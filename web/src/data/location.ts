// All that a view shows is in the URL's fragment, so any view can be shared.
import { createStore } from "./store";

export type Changes = Record<string, string | number | string[] | null | undefined>;

function read() {
  const [, page = "", query = ""] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page: page || "runs", parameters: new URLSearchParams(query) };
}

const current = createStore(read());
addEventListener("hashchange", () => current.set(read()));

export const useLocation = current.useValue;

export function linkTo(page: string, changes: Changes = {}, base?: URLSearchParams): string {
  const parameters = new URLSearchParams(base);
  for (const [name, value] of Object.entries(changes)) {
    parameters.delete(name);
    for (const item of [value ?? []].flat()) parameters.append(name, String(item));
  }
  return `#/${page}${String(parameters) && `?${parameters}`}`;
}

/** Changes this view. Only an `isStep` is undone by the back button. */
export function change(changes: Changes, isStep = false) {
  const { page, parameters } = current.get();
  history[isStep ? "pushState" : "replaceState"](null, "", linkTo(page, changes, parameters));
  current.set(read());
}

export function numberIn(parameters: URLSearchParams, name: string): number | undefined {
  const number = Number(parameters.get(name) || Number.NaN);
  return Number.isFinite(number) ? number : undefined;
}
