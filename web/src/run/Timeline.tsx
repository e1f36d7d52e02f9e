import { type LiveRun, useAbout } from "../data/liveRun";
import { numberIn, useLocation } from "../data/location";
import { Event } from "../data/schema";
import type { Attempt, Events, Goodput, Run, RunEvent } from "../data/types";
import { Search } from "../ui/controls";
import { DataTable } from "../ui/DataTable";
import { duration, exact, moment, number, words } from "../ui/format";
import { Card, StatusBadge } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";

const SHARE_COLOURS: Record<string, string> = {
  productive: "good",
  startup: "series-0",
  checkpoint: "series-5",
  eval: "series-3",
  slow_steps: "warm",
  stalls: "series-4",
  wasted_progress: "bad",
  recovery: "series-7",
  outside_steps: "faint",
};

export function GoodputCard({ goodput }: { goodput: Goodput }) {
  if (goodput.percent === null) return null;
  const all = { ...goodput.seconds, ...goodput.other_seconds };
  const shares = Object.entries(SHARE_COLOURS)
    .map(([name, colour]) => ({
      name: words(name),
      background: `var(--${colour})`,
      seconds: all[name] ?? 0,
    }))
    .filter(({ seconds }) => seconds >= 0.001);
  const total = shares.reduce((sum, { seconds }) => sum + seconds, 0);
  return (
    <Card title={`Goodput ${goodput.percent.toFixed(1)}%`} hint={`Where ${duration(total)} went.`}>
      <div class="shares">
        {shares.map(({ name, background, seconds }) => (
          <i key={name} title={name} style={{ background, flexGrow: (100 * seconds) / total }} />
        ))}
      </div>
      <p class="readout">
        {shares.map(({ name, background, seconds }) => (
          <span key={name}>
            <i class="swatch" style={{ background }} />
            {name} <strong>{duration(seconds)}</strong>
          </span>
        ))}
      </p>
    </Card>
  );
}

function describe(attempt: Attempt): string {
  const steps =
    attempt.first_step === null ? "" : `Steps ${attempt.first_step} to ${attempt.last_step}. `;
  const cause = attempt.cause_rank === null ? "" : `Rank ${attempt.cause_rank} ended first. `;
  return `${moment(attempt.started_at, true)}. ${steps}${cause}${attempt.exception ?? ""}`;
}

function Attempts({ run, events }: { run: Run; events: RunEvent[] }) {
  const end = Math.max(run.ended_at ?? Date.now() / 1000, run.started_at + 0.001);
  const percent = (time: number) =>
    Math.min(Math.max((100 * (time - run.started_at)) / (end - run.started_at), 0), 100);
  return (
    <div class="attempts">
      {run.lifecycle.map((attempt) => (
        <div key={attempt.attempt}>
          <p>
            <strong>Attempt {attempt.attempt}</strong> <StatusBadge status={attempt.status} />{" "}
            <span class="muted">{describe(attempt)}</span>
          </p>
          <div class="track">
            <span
              class={attempt.status}
              style={{
                left: `${percent(attempt.started_at)}%`,
                right: `${100 - percent(attempt.ended_at ?? end)}%`,
              }}
            />
            {events
              .filter((event) => event.attempt === attempt.attempt)
              .map((event, index) => (
                <i
                  key={index}
                  style={{ left: `${percent(event.time)}%` }}
                  title={`${event.name}, ${moment(event.time, true)}`}
                />
              ))}
          </div>
        </div>
      ))}
      <p class="ends muted">
        <span>{moment(run.started_at, true)}</span>
        <span>{duration(end - run.started_at)} later</span>
      </p>
    </div>
  );
}

function rowOf({ time, name, rank, host, step, data, by_user }: RunEvent) {
  const { journal: _, ...rest } = data;
  const details =
    name === Event.EXCEPTION && !by_user
      ? `${data.class}: ${data.message}`
      : exact(rest).slice(1, -1);
  return [
    moment(time, true),
    name,
    rank,
    host,
    step,
    details.length > 300 ? `${details.slice(0, 300)}…` : details,
  ];
}

export function Timeline({ live, run }: { live: LiveRun; run: Run }) {
  const { parameters } = useLocation();
  const filters = {
    search: parameters.get("search") ?? undefined,
    rank: numberIn(parameters, "only"),
  };
  const loaded = useAbout<Events>(live, "events", {
    except: [Event.TABLE, Event.STACK, Event.GPU, Event.SOURCE_LINES].join(","),
    incidents: 1,
    ...filters,
  });
  const { events = [], total = 0 } = loaded.data ?? {};
  return (
    <>
      <GoodputCard goodput={run.goodput} />
      <Card title="Attempts" hint="Each mark is an event.">
        <Attempts run={run} events={events} />
      </Card>
      <Card
        title="Events"
        hint={
          total > events.length
            ? `${events.length} of ${number(total)}: the latest, and what ended each attempt. Filter for the others.`
            : undefined
        }
        tools={
          <>
            <Search name="search" label="Filter events" />
            <Search name="only" label="Rank" isShort />
          </>
        }
      >
        <Loaded of={loaded}>
          {() =>
            events.length ? (
              <DataTable
                columns={["Time", "Event", "Rank", "Host", "Step", "Details"]}
                rows={events.map(rowOf).reverse()}
              />
            ) : filters.search || filters.rank !== undefined ? (
              <Empty title="No event matches" />
            ) : (
              <Empty title="No events">
                Record one with <code>run.event("{Event.CHECKPOINT_UPLOADED}", path=path)</code>.
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </>
  );
}
