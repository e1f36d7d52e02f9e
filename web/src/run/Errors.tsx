import { type LiveRun, useAbout } from "../data/liveRun";
import { numberIn, useLocation } from "../data/location";
import type { AttemptErrors, ExceptionGroup, Run, RunErrors, StackGroup } from "../data/types";
import { counted, moment, rankList } from "../ui/format";
import { Card } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { AttemptChoice } from "./AttemptChoice";
import { Frames, framesText } from "./Frames";

interface Place {
  live: LiveRun;
  attempt: number;
  isFirst: boolean;
}

const when = ({ step, time }: { step: number | null; time: number }) =>
  `${step === null ? "" : `step ${step}, `}${moment(time, true)}`;

function Exception({ live, attempt, isFirst, group }: Place & { group: ExceptionGroup }) {
  return (
    <details class="trace" open={isFirst}>
      <summary>
        {group.is_first_cause && <span class="status failed">first cause: rank {group.rank}</span>}{" "}
        <strong class="bad">{group.type}</strong> {group.message.slice(0, 200)}{" "}
        <span class="muted">
          {rankList(group.ranks)}
          {group.count > group.ranks.length && `, ${counted(group.count, "time")}`}
          {group.host && `, ${group.ranks.length > 1 ? "first " : ""}on ${group.host}`},{" "}
          {when(group)}
        </span>
      </summary>
      <Frames live={live} rank={group.rank} attempt={attempt} frames={group.frames} />
      <pre>{group.traceback || group.message}</pre>
    </details>
  );
}

function Stack({ live, attempt, isFirst, group }: Place & { group: StackGroup }) {
  const [innermost] = group.frames;
  const place = { live, attempt, rank: group.ranks[0] ?? 0 };
  return (
    <details class="trace" open={isFirst}>
      <summary>
        <strong>{rankList(group.ranks)}</strong>{" "}
        {innermost && (
          <>
            in <code>{innermost.function}</code>
          </>
        )}{" "}
        <span class="muted">
          {when(group)}
          {!group.is_current && "; it has moved on since"}
        </span>
      </summary>
      <Frames {...place} frames={group.frames} />
      {group.workers.map((frames, index) => (
        <div key={index}>
          <p class="muted">A worker of its loader:</p>
          <Frames {...place} frames={frames} />
        </div>
      ))}
      <details>
        <summary class="muted">The whole stack, innermost first</summary>
        <pre>{framesText(group.stack)}</pre>
      </details>
    </details>
  );
}

function Attempt({ live, errors }: { live: LiveRun; errors: AttemptErrors }) {
  const { attempt, cause_rank, exceptions, stacks } = errors;
  const leftOut = (count: number, noun: string) =>
    count > 0 && (
      <p class="note">
        Left out: {counted(count, `other ${noun}`)}. The SQL view "events" has all.
      </p>
    );
  const hasRaised = exceptions.some((group) => group.is_first_cause);
  return (
    <Card
      title={`Attempt ${attempt}`}
      hint={
        cause_rank === null
          ? undefined
          : `Rank ${cause_rank} ended first${hasRaised ? "" : ", with no exception"}.`
      }
    >
      {exceptions.map((group, index) => (
        <Exception
          key={`${group.type} ${group.rank} ${group.time}`}
          live={live}
          attempt={attempt}
          isFirst={index === 0}
          group={group}
        />
      ))}
      {leftOut(errors.exceptions_left_out, "exception")}
      {stacks.length > 0 && (
        <h3 class="trace">
          Stacks <span class="muted">Those that wait for others come last.</span>
        </h3>
      )}
      {stacks.map((group, index) => (
        <Stack
          key={group.ranks[0]}
          live={live}
          attempt={attempt}
          isFirst={index === 0}
          group={group}
        />
      ))}
      {leftOut(errors.stacks_left_out, "stack")}
    </Card>
  );
}

export function Errors({ live, run }: { live: LiveRun; run: Run }) {
  const attempt = numberIn(useLocation().parameters, "attempt");
  return (
    <>
      {run.attempts > 1 && (
        <div class="toolbar">
          <AttemptChoice run={run} />
        </div>
      )}
      <Loaded of={useAbout<RunErrors>(live, "errors", { attempt })} isStrict>
        {({ attempts, attempts_left_out }) => (
          <>
            {attempts.length === 0 && (
              <Empty title="No exception or stack was recorded">
                Stacks are saved when a job stands still.
              </Empty>
            )}
            {attempts.map((errors) => (
              <Attempt key={errors.attempt} live={live} errors={errors} />
            ))}
            {attempts_left_out > 0 && (
              <p class="note">
                Left out: {counted(attempts_left_out, "earlier attempt")}. Choose one above.
              </p>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
