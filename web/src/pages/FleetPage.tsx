import { fleetQuery } from "../data/fleetQueries";
import { linkTo } from "../data/location";
import { condition } from "../data/search";
import type { Cell, Table } from "../data/types";
import { useData } from "../data/useData";
import { counted, duration, words } from "../ui/format";
import { useTitle } from "../ui/hooks";
import { type Bar, Bars, Card } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";

interface Panel {
  title: string;
  query: string;
  barOf: (row: Cell[]) => Bar;
  /** What to say if there are no rows. */
  none: string;
  most?: number;
}

const MOST_BARS = 10;

const STATUS_COLOURS: Record<string, string> = {
  running: "accent",
  finished: "good",
  terminated: "faint",
};

const HEALTH: Panel[] = [
  {
    title: "How runs ended",
    query: "select status, count(*) as runs from runs group by status order by runs desc",
    barOf: ([status, runs]) => ({
      label: String(status),
      link: linkTo("runs", { status: String(status) }),
      value: Number(runs),
      colour: STATUS_COLOURS[String(status)] ?? "bad",
    }),
    none: "There are no runs yet.",
  },
  {
    title: "Goodput by project",
    query: fleetQuery("Goodput"),
    barOf: ([project, runs, percent]) => ({
      label: String(project),
      link: linkTo("runs", { project: String(project) }),
      value: Number(percent),
      text: `${percent}% of ${counted(Number(runs), "run")}`,
      colour: "good",
    }),
    none: "No run has timed its steps.",
    most: 100,
  },
  {
    title: "Time lost, by finding",
    query:
      "select kind, sum(lost_seconds) as lost_seconds, count(*) as findings\nfrom findings group by kind order by lost_seconds desc",
    barOf: ([kind, seconds, count]) => ({
      label: words(String(kind)),
      value: Number(seconds),
      text: `${counted(Number(count), "time")}, ${duration(Number(seconds))}`,
      colour: "warm",
    }),
    none: "No run has a finding.",
  },
  {
    title: "Repeat-offender hosts",
    query: fleetQuery("Hosts"),
    barOf: ([host, runs, seconds]) => ({
      label: String(host),
      link: linkTo("runs", { q: condition("host", String(host)) }),
      value: Number(seconds),
      text: `${counted(Number(runs), "run")}, ${duration(Number(seconds))}`,
      colour: "warm",
    }),
    none: "No host has been blamed.",
  },
  {
    title: "Commonest exceptions",
    query: fleetQuery("exceptions"),
    barOf: ([name, runs]) => ({
      label: String(name),
      value: Number(runs),
      text: counted(Number(runs), "run"),
      colour: "bad",
    }),
    none: "No run has raised one.",
  },
];

const FACTS = [
  "framework",
  "precision",
  "parallelism",
  "sharding_strategy",
  "optimizers",
  "gpu_model",
].map(
  (fact): Panel => ({
    title: fact === "gpu_model" ? "GPU model" : words(fact),
    query: `select ${fact}, count(*) as runs from run_facts\nwhere ${fact} is not null group by 1 order by runs desc`,
    barOf: ([value, runs]) => ({
      label: String(value).replace(/^\[|\]$|"/g, ""),
      value: Number(runs),
    }),
    none: "No run has recorded it; the framework adapters do.",
  }),
);

function Breakdown({ title, query, barOf, none, most }: Panel) {
  const table = useData<Table>(
    { route: "sql", body: { query, dialect: "sqlite" } },
    { everyMs: 15_000 },
  );
  return (
    <Card
      title={title}
      tools={
        <a href={linkTo("sql", { query, dialect: "sqlite" })} aria-label={`${title} in SQL`}>
          SQL
        </a>
      }
    >
      <Loaded of={table}>
        {({ rows }) =>
          rows.length ? (
            <>
              <Bars bars={rows.slice(0, MOST_BARS).map(barOf)} most={most} />
              {rows.length > MOST_BARS && (
                <p class="readout">
                  The first {MOST_BARS} of {rows.length}.
                </p>
              )}
            </>
          ) : (
            <Empty title="Nothing here">{none}</Empty>
          )
        }
      </Loaded>
    </Card>
  );
}

export function FleetPage() {
  useTitle("Fleet");
  return (
    <>
      <header class="heading">
        <h1>Fleet</h1>
      </header>
      <div class="panels">
        {HEALTH.map((panel) => (
          <Breakdown key={panel.title} {...panel} />
        ))}
      </div>
      <h2 class="divider">What runs use</h2>
      <div class="panels">
        {FACTS.map((panel) => (
          <Breakdown key={panel.title} {...panel} />
        ))}
      </div>
    </>
  );
}
