// All that a view shows is in the URL's fragment, so any view can be shared.
import { createStore } from "./store";

export type Changes = Record<string, string | number | string[] | null | undefined>;

function read() {
  const [, page = "", query = ""] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page: page || "runs", parameters: new URLSearchParams(query) };
}

const viewOf = (page: string, parameters: URLSearchParams) =>
  JSON.stringify([
    page,
    ...(page === "run" ? ["project", "run", "tab"] : []).map((name) => parameters.get(name)),
  ]);

const lastLinks = new Map<string, string>();
const current = createStore(read());

function follow() {
  const { page, parameters } = read();
  lastLinks.set(viewOf(page, parameters), linkTo(page, { show: null }, parameters));
  current.set({ page, parameters });
}

follow();
addEventListener("hashchange", follow);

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
  follow();
}

/** To a page or to a run's tab, as it was when the user left it. */
export function linkBack(page: string, changes: Changes = {}): string {
  const fresh = linkTo(page, changes);
  return lastLinks.get(viewOf(page, new URLSearchParams(fresh.split("?")[1]))) ?? fresh;
}

export function numberIn(parameters: URLSearchParams, name: string): number | undefined {
  const number = Number(parameters.get(name) || Number.NaN);
  return Number.isFinite(number) ? number : undefined;
}
