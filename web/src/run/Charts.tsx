import { useMemo } from "preact/hooks";
import { ChartGrid } from "../charts/ChartGrid";
import { type LiveRun, useAbout } from "../data/liveRun";
import { Key } from "../data/schema";
import type { Keys, Run } from "../data/types";
import { Empty, Loaded } from "../ui/states";

export function Charts({
  live,
  run,
  kind,
}: {
  live: LiveRun;
  run: Run;
  kind: "preview" | "metrics" | "hardware";
}) {
  const loaded = useAbout<Keys>(live, "keys");
  const isHardware = kind === "hardware";
  const keys = useMemo(
    () =>
      loaded.data?.keys.filter((key) => key.startsWith(Key.HARDWARE_PREFIX) === isHardware) ?? [],
    [loaded.data, isHardware],
  );
  return (
    <Loaded of={loaded}>
      {({ definitions, headline_key }) => {
        if (keys.length > 0) {
          const runs = [{ ...live, startedAt: run.started_at, label: run.name }];
          return (
            <ChartGrid
              runs={runs}
              keys={keys}
              definitions={definitions}
              headline_key={headline_key}
              defaultAxis={isHardware ? "time" : "step"}
              isPreview={kind === "preview"}
            />
          );
        }
        return isHardware ? (
          <Empty title="No hardware readings">
            Each node's agent takes them. An imported run has none, nor has one with
            STEPWATCH_AGENT=off.
          </Empty>
        ) : (
          <Empty title="No metrics yet">
            Log some with <code>{'run.log({"loss": loss})'}</code>.
          </Empty>
        );
      }}
    </Loaded>
  );
}
