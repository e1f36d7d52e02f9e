import { useLayoutEffect, useState } from "preact/hooks";
import { ResultChart } from "../charts/ResultChart";
import { ask } from "../data/api";
import { FLEET_QUERIES } from "../data/fleetQueries";
import { change, linkTo, useLocation } from "../data/location";
import { server } from "../data/server";
import type { Table } from "../data/types";
import { useLoaded } from "../data/useData";
import { Select } from "../ui/controls";
import { downloadCsv } from "../ui/csv";
import { DataTable } from "../ui/DataTable";
import { counted } from "../ui/format";
import { useTitle } from "../ui/hooks";
import { Card } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";

const VIEWS = [
  "runs",
  "metrics",
  "all_metrics",
  "summaries",
  "config",
  "run_facts",
  "events",
  "findings",
  "goodput",
  "ranks",
  "logs",
];
// What the user last typed, which an example does not replace.
const DRAFT_KEY = "stepwatch-query";
const EXAMPLES = [
  ...FLEET_QUERIES,
  {
    title: "Loss curves",
    query:
      "select step, run, avg(value) as loss\nfrom metrics\nwhere key = 'loss'\ngroup by run, step\nlimit 100000",
  },
];

function Result({ table }: { table: Table }) {
  const download = (
    <button type="button" onClick={() => downloadCsv(table, "stepwatch.csv")}>
      Download CSV
    </button>
  );
  return (
    <>
      <ResultChart table={table} />
      <Card title={counted(table.rows.length, "row")} tools={download}>
        <DataTable {...table} />
      </Card>
    </>
  );
}

export function SqlPage() {
  useTitle("SQL");
  const { parameters } = useLocation();
  const query = parameters.get("query") ?? "";
  const dialect = parameters.get("dialect") === "sqlite" ? "sqlite" : undefined;
  const hasEngine = server.useValue().kind === "clickhouse";
  const [typed, setTyped] = useState(query);
  const [presses, setPresses] = useState(0);
  const [cancelled, setCancelled] = useState<string>();
  // A later effect could wipe what has been typed meanwhile.
  useLayoutEffect(() => setTyped(query), [query]);
  const identity = `${presses} ${dialect} ${query}`;
  const isCancelled = cancelled === identity;
  // Dropping the question closes its connection, and the server then stops the query.
  const result = useLoaded(query && !isCancelled ? identity : null, (signal) =>
    ask<Table>({ route: "sql", body: { query, dialect } }, signal),
  );
  const type = (text: string) => {
    setTyped(text);
    sessionStorage.setItem(DRAFT_KEY, text);
  };
  const draft = sessionStorage.getItem(DRAFT_KEY);
  const submit = (event: Event) => {
    event.preventDefault();
    change({ query: typed || null }, typed !== query);
    setPresses(presses + 1);
  };
  return (
    <div class="console">
      <h1 class="unseen">SQL</h1>
      <aside aria-label="Examples">
        <h2>Examples</h2>
        {EXAMPLES.map((example) => (
          <a
            key={example.title}
            href={linkTo("sql", { query: example.query, dialect: "sqlite" })}
            aria-current={example.query === query}
          >
            {example.title}
          </a>
        ))}
        <h2>Views</h2>
        {VIEWS.map((view) => (
          <a key={view} href={linkTo("sql", { query: `select * from ${view} limit 100` })}>
            <code>{view}</code>
          </a>
        ))}
      </aside>
      <div class="stack">
        <form class="card" onSubmit={submit}>
          <textarea
            aria-label="Query"
            rows={Math.min(Math.max(typed.split("\n").length + 1, 5), 20)}
            spellcheck={false}
            placeholder="select name, status from runs"
            value={typed}
            onInput={(event) => type(event.currentTarget.value)}
            onKeyDown={(event) =>
              event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit(event)
            }
          />
          <div class="toolbar">
            <button type="submit" class="primary">
              Run
            </button>
            {result.isLoading && (
              <button type="button" onClick={() => setCancelled(identity)}>
                Cancel
              </button>
            )}
            {draft && draft !== typed && (
              <button type="button" onClick={() => setTyped(draft)}>
                Back to what I typed
              </button>
            )}
            {hasEngine && (
              <Select name="dialect" label="Dialect" none="clickhouse" options={["sqlite"]} />
            )}
            <span class="muted">
              Ctrl+Enter. Read-only{hasEngine ? "" : ", in SQLite's dialect"}.
            </span>
          </div>
        </form>
        {!query ? (
          <Empty title="Ask anything across all runs">
            Type a query, or begin with an example.
          </Empty>
        ) : isCancelled ? (
          <Empty title="The query was cancelled" />
        ) : (
          <Loaded of={result.error ? { ...result, data: undefined } : result} isStrict>
            {(table) => <Result table={table} />}
          </Loaded>
        )}
      </div>
    </div>
  );
}
