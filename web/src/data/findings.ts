import { Kind, Status } from "./schema";
import type { Finding, Run } from "./types";

const isAmong = (kinds: readonly string[], kind: string) => kinds.includes(kind);

export const isFatal = (kind: string) => isAmong(Kind.FATAL, kind);
export const hasStacks = (kind: string) => isAmong(Kind.WITH_STACKS, kind);

/** The hang that the job is in now. */
export function currentHang(run: Run): Finding | undefined {
  return run.status === Status.RUNNING
    ? run.findings.find(({ kind, is_over }) => kind === Kind.HANG && !is_over)
    : undefined;
}

/** What is happening now comes first, and what is over last. Otherwise the costliest stays first. */
export function byUrgency(run: Run): Finding[] {
  const hang = currentHang(run);
  const place = (finding: Finding) =>
    finding === hang ? 0 : finding.is_over && run.status === Status.RUNNING ? 2 : 1;
  return [...run.findings].sort((a, b) => place(a) - place(b));
}
