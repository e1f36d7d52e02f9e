import { useRef } from "preact/hooks";
import { byUrgency, currentHang, hasStacks, isFatal } from "../data/findings";
import type { LiveRun } from "../data/liveRun";
import { change, useLocation } from "../data/location";
import { Verdict as Verdicts } from "../data/schema";
import type { Finding, Run } from "../data/types";
import { duration, number, words } from "../ui/format";
import { Prose } from "../ui/parts";
import { FindingPicture } from "./FindingPicture";
import { Frames } from "./Frames";
import { linkInRun } from "./links";

function Cost({ finding }: { finding: Finding }) {
  if (finding.lost_seconds <= 0) return null;
  return (
    <dl class="figures">
      <div>
        <dt>Time lost</dt>
        <dd>{duration(finding.lost_seconds)}</dd>
      </div>
      {finding.lost_gpu_hours !== null && (
        <div>
          <dt>GPU-hours</dt>
          <dd>{number(finding.lost_gpu_hours, 2)}</dd>
        </div>
      )}
      {finding.slowdown >= 1.005 && (
        <div>
          <dt>Slowdown</dt>
          <dd>{finding.slowdown.toFixed(2)}×</dd>
        </div>
      )}
    </dl>
  );
}

/** One click to each piece of evidence, for the rank that costs most. */
function Leads({ live, finding }: { live: LiveRun; finding: Finding }) {
  const { parameters } = useLocation();
  const [costliest] = [...finding.shares].sort((a, b) => b.lost_seconds - a.lost_seconds);
  const rank = costliest?.rank ?? finding.ranks[0] ?? finding.frames[0]?.rank;
  const isIncident = hasStacks(finding.kind);
  const cell = {
    rank,
    since: finding.since_step,
    open: parameters.getAll("open"),
    pin: parameters.getAll("pin"),
  };
  const when = isIncident ? { attempt: finding.attempt } : { step: finding.since_step };
  return (
    <p class="leads">
      {rank !== undefined && (
        <>
          <a class="button" href={linkInRun(live, { ...cell, show: "heat" })}>
            Rank {rank} in the heat map
          </a>
          <a class="button" href={linkInRun(live, { ...cell, show: "phases" })}>
            Its phases
          </a>
        </>
      )}
      {isIncident && (
        <a class="button" href={linkInRun(live, { tab: "errors", attempt: finding.attempt })}>
          Tracebacks and stacks
        </a>
      )}
      <a class="button" href={linkInRun(live, { tab: "logs", ranks: rank, ...when })}>
        {rank === undefined ? "Output" : "Its output"} at that time
      </a>
    </p>
  );
}

interface CardProps {
  live: LiveRun;
  run: Run;
  finding: Finding;
  isOpen: boolean;
  onToggle: () => void;
}

function FindingCard({ live, run, finding, isOpen, onToggle }: CardProps) {
  const hosts =
    finding.hosts.length > 3 ? `${finding.hosts.length} hosts` : finding.hosts.join(", ");
  return (
    <article class={`card verdict ${isFatal(finding.kind) ? "grave" : "costly"}`}>
      <div>
        <p class="kind">
          {words(finding.kind)}
          {finding.cause && `: ${finding.cause.replaceAll("_", " ")}`}{" "}
          {hosts && <span class="muted">on {hosts}</span>}{" "}
          {finding === currentHang(run) && <span class="status hanging">now</span>}
          {finding.is_over && <span class="tag">over</span>}
        </p>
        <h2>
          <Prose text={finding.summary} />
        </h2>
        <Leads live={live} finding={finding} />
        <details
          open={isOpen}
          onToggle={(event) => event.currentTarget.open !== isOpen && onToggle()}
        >
          <summary>{finding.frames.length ? "Frames, evidence" : "Evidence"} and advice</summary>
          {isOpen && <FindingPicture live={live} run={run} finding={finding} />}
          {isOpen && finding.frames[0] && (
            <Frames
              live={live}
              rank={finding.frames[0].rank}
              attempt={finding.attempt}
              frames={finding.frames}
            />
          )}
          <ul>
            {finding.evidence.map((line) => (
              <li key={line}>
                <Prose text={line} />
              </li>
            ))}
          </ul>
          {finding.log_lines.length > 0 && (
            <pre>
              {finding.log_lines.map((line) => `rank ${line.rank}: ${line.text}`).join("\n")}
            </pre>
          )}
          <p class="advice">
            <Prose text={finding.advice} />
          </p>
        </details>
      </div>
      <Cost finding={finding} />
    </article>
  );
}

function NoFindings({ live, run }: { live: LiveRun; run: Run }) {
  const isHealthy = run.verdict === Verdicts.HEALTHY;
  return (
    <article class={`card verdict ${isHealthy ? "healthy" : "inconclusive"}`}>
      <div>
        <p class="kind">{isHealthy ? "No findings" : "Inconclusive"}</p>
        <h2>
          {run.hidden_findings
            ? "No finding reaches the least slowdown that was set."
            : isHealthy
              ? "No rank is at fault."
              : "Nothing was found, but a fault could have gone unseen."}
        </h2>
        {!isHealthy && (
          <>
            <p class="advice">
              <Prose text={run.notes[0] ?? ""} />
            </p>
            <p class="leads">
              <a class="button" href={linkInRun(live, { tab: "errors" })}>
                Tracebacks and stacks
              </a>
              <a class="button" href={linkInRun(live, { tab: "logs" })}>
                Output
              </a>
            </p>
          </>
        )}
      </div>
    </article>
  );
}

/** Names that findings keep while they change places, and while more ranks join them. */
function namesOf(findings: Finding[]): Map<Finding, string> {
  const names = new Map<Finding, string>();
  for (const finding of [...findings].sort((a, b) => (a.since_step ?? 0) - (b.since_step ?? 0))) {
    let name = [finding.kind, finding.cause, finding.attempt].filter(Boolean).join(".");
    while ([...names.values()].includes(name)) name += "+";
    names.set(finding, name);
  }
  return names;
}

export function Verdict({ live, run }: { live: LiveRun; run: Run }) {
  const { parameters } = useLocation();
  const findings = byUrgency(run);
  const names = namesOf(findings);
  // A finding opens when it first takes the lead, and then only the user closes it.
  const haveLed = useRef(new Set<string>());
  if (findings[0]) haveLed.current.add(names.get(findings[0]) ?? "");
  const [opened, closed] = [parameters.getAll("open"), parameters.getAll("closed")];
  const hasReasonOnCard = findings.length === 0 && run.verdict !== Verdicts.HEALTHY;
  return (
    <section aria-label="Verdict" class="stack">
      {findings.length === 0 && <NoFindings live={live} run={run} />}
      {findings.map((finding) => {
        const name = names.get(finding) ?? "";
        const isOpen =
          opened.includes(name) || (haveLed.current.has(name) && !closed.includes(name));
        const without = (all: string[]) => all.filter((other) => other !== name);
        const toggle = () =>
          change(
            isOpen
              ? { open: without(opened), closed: [...closed, name] }
              : { open: [...opened, name], closed: without(closed) },
          );
        return (
          <FindingCard
            key={name}
            live={live}
            run={run}
            finding={finding}
            isOpen={isOpen}
            onToggle={toggle}
          />
        );
      })}
      {run.notes.slice(hasReasonOnCard ? 1 : 0).map((note) => (
        <p key={note} class="note">
          <Prose text={note} />
        </p>
      ))}
    </section>
  );
}
