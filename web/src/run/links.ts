import { type Changes, linkTo } from "../data/location";
import type { RunId } from "../data/types";

/** Without a tab, it is the overview. */
export const linkInRun = ({ project, run }: RunId, changes: Changes) =>
  linkTo("run", { project, run, ...changes });
