import { useMemo } from "preact/hooks";
import { lineNames } from "../charts/ChartCard";
import { ChartGrid } from "../charts/ChartGrid";
import { ConfigDiff } from "../compare/ConfigDiff";
import { TimeByPhase } from "../compare/TimeByPhase";
import { type ApiError, ask } from "../data/api";
import { currentHang } from "../data/findings";
import { about, type LiveRun, pulseOf, versionOf } from "../data/liveRun";
import { change, linkTo, useLocation } from "../data/location";
import type { Keys, Pulse, Run, RunId } from "../data/types";
import { useLoaded } from "../data/useData";
import { Select } from "../ui/controls";
import { flattened, naturally } from "../ui/format";
import { useTitle } from "../ui/hooks";
import { StatusBadge, Swatch } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { seriesColour } from "../ui/theme";
import { MOST_COMPARED } from "./RunsTable";

const BY_GROUP = "group";
const BY_CONFIG = "config:";

interface Picked extends RunId {
  pick: string;
}

interface Compared extends Picked, LiveRun {
  details: Run;
  listed: Keys;
}

function idsIn(picks: string[]): Picked[] {
  return [...new Set(picks)].slice(0, MOST_COMPARED).flatMap((pick) => {
    try {
      const [project, run] = JSON.parse(pick).map(String);
      return { project, run, pick };
    } catch {
      return [];
    }
  });
}

function Remove({ run }: { run: Picked }) {
  const picks = useLocation().parameters.getAll("pick");
  return (
    <button
      type="button"
      class="plain remove"
      aria-label={`Remove ${run.project}/${run.run}`}
      onClick={() => change({ pick: picks.filter((pick) => pick !== run.pick) }, true)}
    >
      ×
    </button>
  );
}

function groupOf({ group, config }: Run, by: string | null): string | undefined {
  if (by === null) return undefined;
  if (by === BY_GROUP) return group ?? "no group";
  const key = by.slice(BY_CONFIG.length);
  return `${key} = ${new Map(flattened(config)).get(key) ?? "–"}`;
}

/** A run's group, and each config key in which the runs differ. */
function groupingsOf(runs: Run[]): string[] {
  const keys = new Set(
    runs.flatMap((run) => flattened(run.config).map(([key]) => BY_CONFIG + key)),
  );
  return [
    BY_GROUP,
    ...[...keys]
      .sort(naturally)
      .filter((by) => new Set(runs.map((run) => groupOf(run, by))).size > 1),
  ];
}

function Comparison({ compared }: { compared: Compared[] }) {
  const by = useLocation().parameters.get("by");
  const hasProjects = new Set(compared.map(({ project }) => project)).size > 1;
  const runs = compared.map((one) => ({
    ...one,
    startedAt: one.details.started_at,
    label: hasProjects ? `${one.project}/${one.run}` : one.run,
    group: groupOf(one.details, by),
  }));
  const details = compared.map((one) => one.details);
  const labels = runs.map(({ label }) => label);
  const names = lineNames(runs);
  const listed = useMemo(
    (): Keys => ({
      keys: [...new Set(compared.flatMap((one) => one.listed.keys))],
      definitions: Object.assign({}, ...compared.map((one) => one.listed.definitions)),
      headline_key: compared[0]?.listed.headline_key ?? null,
    }),
    [compared],
  );
  const groupings = useMemo(() => groupingsOf(details), [compared]);
  return (
    <>
      <div class="toolbar">
        <ul class="compared">
          {runs.map((run) => (
            <li key={run.pick}>
              <Swatch colour={seriesColour(names.indexOf(run.group ?? run.label))} />
              <a href={linkTo("run", { project: run.project, run: run.run })}>{run.label}</a>{" "}
              <StatusBadge
                status={run.details.status}
                isHanging={Boolean(currentHang(run.details))}
              />
              <Remove run={run} />
            </li>
          ))}
        </ul>
        <span class="push">
          <Select
            name="by"
            label="Group runs by"
            none="Each run by itself"
            options={groupings}
            textOf={(option) => `Mean by ${option.replace(BY_CONFIG, "")}`}
          />
        </span>
      </div>
      <div class="columns">
        <ConfigDiff runs={details} labels={labels} />
        {runs.length > 1 && <TimeByPhase live={compared} labels={labels} />}
      </div>
      <ChartGrid runs={runs} {...listed} />
    </>
  );
}

/** Null for a run that does not exist, so that it does not keep the others from being shown. */
const unlessMissing = <Reply,>(reply: Promise<Reply>) =>
  reply.catch((error: ApiError) => (error.status === 404 ? null : Promise.reject(error)));

export function ComparePage({ picks }: { picks: string[] }) {
  useTitle("Compare");
  const ids = idsIn(picks);
  const identity = JSON.stringify(ids);
  const versions = useLoaded(
    identity,
    (signal) =>
      Promise.all(ids.map((id) => unlessMissing(ask<Pulse>(pulseOf(id), signal).then(versionOf)))),
    { everyMs: 1000 },
  );
  const loaded = useLoaded(
    versions.isLoading ? null : identity,
    async (signal) => {
      const load = async (id: Picked, index: number): Promise<Compared> => {
        const [details, listed] = await Promise.all([
          ask<Run>(about(id, "run", { summary: 0 }), signal),
          ask<Keys>(about(id, "keys"), signal),
        ]);
        return { ...id, version: versions.data?.[index] ?? "", details, listed };
      };
      const each = await Promise.all(ids.map((id, index) => unlessMissing(load(id, index))));
      return {
        found: each.filter((one) => one !== null),
        missing: ids.filter((_, index) => !each[index]),
      };
    },
    { version: versions.data?.join() },
  );
  if (ids.length === 0) {
    return (
      <Empty title="Nothing to compare">
        Tick up to {MOST_COMPARED} of <a href={linkTo("runs")}>the runs</a>.
      </Empty>
    );
  }
  return (
    <>
      <header class="heading">
        <h1>Compare</h1>
        <a
          class="button"
          href={linkTo("runs", { pick: loaded.data?.found.map(({ pick }) => pick) ?? picks })}
        >
          Change runs
        </a>
      </header>
      <Loaded of={loaded}>
        {({ found, missing }) => (
          <>
            {missing.map((run) => (
              <p key={run.pick} class="note">
                There is no run "{run.run}" in the project "{run.project}". <Remove run={run} />
              </p>
            ))}
            {found.length > 0 && <Comparison compared={found} />}
          </>
        )}
      </Loaded>
    </>
  );
}
