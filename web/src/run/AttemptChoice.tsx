import type { Run } from "../data/types";
import { Select } from "../ui/controls";

export function AttemptChoice({ run }: { run: Run }) {
  if (run.attempts < 2) return null;
  return (
    <Select
      name="attempt"
      label="Attempt"
      none="All attempts"
      options={run.lifecycle.map(({ attempt }) => String(attempt))}
      textOf={(attempt) => `Attempt ${attempt}`}
    />
  );
}
