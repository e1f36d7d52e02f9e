import type { Question } from "./api";
import type { Pulse, RunId } from "./types";
import { useData } from "./useData";

/** A run, and what its pulse last said. One poll then keeps all of a page up to date. */
export interface LiveRun extends RunId {
  version: string;
}

export const PULSE_MS = 400;

export function pulseOf({ project, run }: RunId): Question {
  return { route: "pulse", parameters: { project, run, wait: 0.3 } };
}

/** The pulse has already waited for the index. */
export function about(
  { project, run }: RunId,
  route: string,
  parameters?: Question["parameters"],
): Question {
  return { route, parameters: { project, run, wait: 0, ...parameters } };
}

export function useAbout<Reply>(run: LiveRun, route: string, parameters?: Question["parameters"]) {
  return useData<Reply>(about(run, route, parameters), { version: run.version });
}

/** A hang adds nothing to a run, so the time that it has been silent counts as a change too. */
export const versionOf = (pulse: Pulse) =>
  `${pulse.version} ${Math.floor((pulse.silent_seconds ?? 0) / 5)}`;
