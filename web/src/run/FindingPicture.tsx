// The series in which a finding can be seen.
import { useMemo } from "preact/hooks";
import { formatOf } from "../charts/ChartCard";
import { curveOf, trendOf } from "../charts/curves";
import { Plot } from "../charts/Plot";
import { TraceReadout } from "../charts/Readout";
import { loadTraces } from "../charts/traces";
import { type LiveRun, useAbout } from "../data/liveRun";
import { Cause, Hardware, Key, Kind } from "../data/schema";
import type { Finding, Keys, Run } from "../data/types";
import { useLoaded } from "../data/useData";
import { reading } from "../ui/format";

/** The keys that would show it, the best first. */
function keysFor({ kind, cause }: Finding, headline: string | null): (string | null)[] {
  switch (kind) {
    case Kind.MEMORY_GROWTH:
      return cause === Cause.DEVICE_MEMORY
        ? [Key.ALLOCATED_MEMORY]
        : [Hardware.PROCESS_ANONYMOUS_BYTES, Hardware.PROCESS_MEMORY_BYTES].map(
            (name) => Key.HARDWARE_PREFIX + name,
          );
    case Kind.PAUSES:
      return cause === Cause.GARBAGE_COLLECTION
        ? [Key.STEP_TIME, Key.GARBAGE_COLLECTION_SECONDS]
        : [Key.STEP_TIME];
    case Kind.LOSS_SPIKE:
    case Kind.DIVERGENCE:
      return [headline];
    case Kind.REPLICA_DRIFT:
      return [Key.WEIGHTS_FINGERPRINT];
    case Kind.DUPLICATE_DATA:
      return [Key.INPUTS_FINGERPRINT];
    case Kind.SLOWDOWN:
    case Kind.SLOW_NETWORK:
      return [Key.STEP_TIME];
    default:
      return [];
  }
}

const READINGS: Record<string, string> = {
  [Kind.PAUSES]: "Each peak is a pause.",
  [Kind.REPLICA_DRIFT]: "The band opens where the ranks' weights differ.",
  [Kind.DUPLICATE_DATA]: "There is no band, as every rank has the same batch.",
};

export function FindingPicture({
  live,
  run,
  finding,
}: {
  live: LiveRun;
  run: Run;
  finding: Finding;
}) {
  const listed = useAbout<Keys>(live, "keys").data;
  const key =
    listed &&
    keysFor(finding, listed.headline_key).find((one) => one !== null && listed.keys.includes(one));
  const isGrowth = finding.kind === Kind.MEMORY_GROWTH;
  const settings = {
    axis: key?.startsWith(Key.HARDWARE_PREFIX) ? ("time" as const) : ("step" as const),
    smoothing: 0,
    isLog: false,
    rank: isGrowth ? finding.ranks[0] : undefined,
  };
  const wanted = {
    runs: [{ ...live, startedAt: run.started_at, label: run.name }],
    keys: [key ?? ""],
    settings,
    buckets: 400,
  };
  const trace = useLoaded(
    key ? JSON.stringify([key, settings]) : null,
    (signal) => loadTraces(wanted, 0, signal),
    live,
  ).data?.[0];
  const curves = useMemo(() => {
    if (!trace) return [];
    const curve = curveOf(trace, "accent", 0, false);
    if (!isGrowth) return [curve];
    // Memory starts again with each attempt.
    const first = Math.max(
      curve.x.findIndex((x) => x >= (curve.restarts?.at(-1) ?? -Infinity)),
      0,
    );
    return [curve, trendOf({ ...curve, x: curve.x.slice(first), y: curve.y.slice(first) }, "warm")];
  }, [trace, isGrowth]);
  if (!trace || !key || trace.chart.x.length < 2) return null;
  const [start = 0, end = 0] = curves[1]?.y ?? [];
  const since = settings.axis === "step" ? finding.since_step : null;
  return (
    <figure class="picture" aria-label={`Picture of ${key}`}>
      <figcaption>
        <code>{key}</code>
        {settings.rank !== undefined && ` on rank ${settings.rank}`}.{" "}
        {isGrowth
          ? `Its trend rises by ${reading(key, (end ?? 0) - (start ?? 0), 3)}.`
          : READINGS[finding.kind]}
        {since !== null && ` The mark is at step ${since}.`}
      </figcaption>
      <Plot
        label={`Chart of ${key}`}
        curves={curves}
        axis={settings.axis}
        height={170}
        formatY={formatOf(key)}
        mark={since === null ? undefined : { x: since, text: `step ${since}` }}
      />
      <TraceReadout trace={trace} cursor={null} isOnKey={false} />
    </figure>
  );
}
