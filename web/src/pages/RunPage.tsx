import { useState } from "preact/hooks";
import { currentHang } from "../data/findings";
import { type LiveRun, PULSE_MS, pulseOf, useAbout, versionOf } from "../data/liveRun";
import { linkBack, linkTo, useLocation } from "../data/location";
import { Metadata } from "../data/schema";
import { condition } from "../data/search";
import { server } from "../data/server";
import type { Pulse, Run, RunId } from "../data/types";
import { useData } from "../data/useData";
import { EditForm, ReportButton } from "../run/Actions";
import { Charts } from "../run/Charts";
import { Config } from "../run/Config";
import { Errors } from "../run/Errors";
import { HeatMapCard } from "../run/HeatMapCard";
import { Logs } from "../run/Logs";
import { linkInRun } from "../run/links";
import { Tables } from "../run/Tables";
import { GoodputCard, Timeline } from "../run/Timeline";
import { Verdict } from "../run/Verdict";
import { counted, duration, exact, moment, number, words } from "../ui/format";
import { useTitle } from "../ui/hooks";
import { Meter, Prose, StatusBadge } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";

const TABS = ["overview", "metrics", "hardware", "timeline", "config", "tables", "logs", "errors"];

function Heading({ id, run, onEdit }: { id: RunId; run: Run; onEdit: () => void }) {
  const mayWrite = server.useValue().may_write;
  const remaining = run.metadata[Metadata.SECONDS_REMAINING];
  const facts = [
    counted(run.world_size, "rank"),
    run.attempts > 1 && counted(run.attempts, "attempt"),
    run.step !== null &&
      `step ${typeof run.step === "number" ? number(run.step) : exact(run.step)}`,
    run.started_at > 0 && `started ${moment(run.started_at)}`,
    `${run.ended_at ? "took" : "running for"} ${duration(Math.max((run.ended_at ?? Date.now() / 1000) - run.started_at, 0))}`,
    typeof remaining === "number" && !currentHang(run) && `about ${duration(remaining)} left`,
  ];
  return (
    <header class="heading">
      <div>
        <h1>
          <a class="muted" href={linkTo("runs", { project: run.project })}>
            {run.project}
          </a>
          <span class="muted"> / </span>
          {run.name} <StatusBadge status={run.status} isHanging={Boolean(currentHang(run))} />
        </h1>
        <p class="muted">
          {facts.filter(Boolean).join(" · ")}{" "}
          {run.group && (
            <a class="tag" href={linkTo("runs", { q: condition("group", run.group) })}>
              group {run.group}
            </a>
          )}
          {run.tags.map((tag) => (
            <a key={tag} class="tag" href={linkTo("runs", { tag })}>
              {tag}
            </a>
          ))}
        </p>
        {run.note && <p class="written">{run.note}</p>}
      </div>
      <div class="tools">
        {run.fraction_done !== null && (
          <div class="progress">
            <Meter fraction={run.fraction_done} /> {Math.floor(100 * run.fraction_done)}%
          </div>
        )}
        {mayWrite && (
          <button type="button" onClick={onEdit}>
            Edit
          </button>
        )}
        <ReportButton id={id} />
      </div>
    </header>
  );
}

function Tab({ tab, live, run }: { tab: string; live: LiveRun; run: Run }) {
  if (tab === "metrics" || tab === "hardware") return <Charts live={live} run={run} kind={tab} />;
  if (tab === "timeline") return <Timeline live={live} run={run} />;
  if (tab === "config") return <Config run={run} />;
  if (tab === "tables") return <Tables live={live} />;
  if (tab === "errors") return <Errors live={live} run={run} />;
  if (tab === "logs") return <Logs live={live} run={run} />;
  return (
    <>
      <Verdict live={live} run={run} />
      <HeatMapCard run={live} blamed={new Set(run.findings.flatMap((finding) => finding.ranks))} />
      <Charts live={live} run={run} kind="preview" />
      <GoodputCard goodput={run.goodput} />
    </>
  );
}

function HangWarning({ live, run }: { live: LiveRun; run: Run }) {
  const hang = currentHang(run);
  if (!hang) return null;
  return (
    <p class="problem" role="status">
      <strong>The job hangs.</strong> <Prose text={hang.summary} />{" "}
      <a href={linkInRun(live, {})}>See the finding.</a>
    </p>
  );
}

function Contents({ live }: { live: LiveRun }) {
  const asked = useLocation().parameters.get("tab") ?? "";
  const tab = TABS.includes(asked) ? asked : "overview";
  const [isEditing, setEditing] = useState(false);
  return (
    <Loaded of={useAbout<Run>(live, "run", { summary: 0 })}>
      {(run) => (
        <>
          <Heading id={live} run={run} onEdit={() => setEditing(!isEditing)} />
          {isEditing && <EditForm id={live} run={run} onDone={() => setEditing(false)} />}
          {tab !== "overview" && <HangWarning live={live} run={run} />}
          <nav class="tabs" aria-label="Parts of the run">
            {TABS.map((name) => (
              <a
                key={name}
                aria-current={name === tab && "page"}
                href={linkBack("run", {
                  project: live.project,
                  run: live.run,
                  tab: name === "overview" ? null : name,
                })}
              >
                {words(name)}
              </a>
            ))}
          </nav>
          <Tab key={tab} tab={tab} live={live} run={run} />
        </>
      )}
    </Loaded>
  );
}

export function RunPage(id: RunId) {
  useTitle(id.run);
  const pulse = useData<Pulse>(pulseOf(id), { everyMs: PULSE_MS });
  if (pulse.error?.status === 404) {
    return (
      <Empty title={`There is no run "${id.run}" in the project "${id.project}"`}>
        It appears here as soon as it reaches this server.{" "}
        <a href={linkTo("runs")}>See all runs.</a>
      </Empty>
    );
  }
  return (
    <>
      {(pulse.data?.silent_seconds ?? 0) > 10 && (
        <p class="note">
          Nothing has come from this run for {duration(pulse.data?.silent_seconds ?? 0)}, so what
          follows is that old.
        </p>
      )}
      <Loaded of={pulse}>
        {(beat) => <Contents live={{ ...id, version: versionOf(beat) }} />}
      </Loaded>
    </>
  );
}
