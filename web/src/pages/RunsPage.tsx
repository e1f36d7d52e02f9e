import { useEffect, useState } from "preact/hooks";
import { ask } from "../data/api";
import { change, linkTo, numberIn, useLocation } from "../data/location";
import { Status } from "../data/schema";
import type { RunList } from "../data/types";
import { useLoaded } from "../data/useData";
import { Search, Select } from "../ui/controls";
import { counted, number } from "../ui/format";
import { useTitle } from "../ui/hooks";
import { Empty, Loaded } from "../ui/states";
import { ColumnChooser, withinLimit } from "./ColumnChooser";
import { RunsTable } from "./RunsTable";

const PAGE_RUNS = 50;
const FIRST_PAGE = { offset: null };

function FirstRun() {
  return (
    <Empty title="No runs yet">
      Start a job on any machine that can reach this one, and it appears here.
      <pre>{`export STEPWATCH_SERVER=${location.origin}${location.pathname.replace(/\/$/, "")}\nstepwatch run --name my-job -- torchrun --nproc-per-node 4 train.py`}</pre>
    </Empty>
  );
}

function Pager({ offset, matching }: { offset: number; matching: number }) {
  const go = (to: number) => {
    change({ offset: to || null }, true);
    scrollTo(0, 0);
  };
  if (offset >= matching || (matching <= PAGE_RUNS && offset === 0)) return null;
  return (
    <div class="toolbar">
      <span class="muted push">
        {number(offset + 1)} to {number(Math.min(offset + PAGE_RUNS, matching))} of{" "}
        {number(matching)}
      </span>
      <button
        type="button"
        disabled={offset === 0}
        onClick={() => go(Math.max(offset - PAGE_RUNS, 0))}
      >
        Previous
      </button>
      <button
        type="button"
        disabled={offset + PAGE_RUNS >= matching}
        onClick={() => go(offset + PAGE_RUNS)}
      >
        Next
      </button>
    </div>
  );
}

export function RunsPage() {
  useTitle("Runs");
  const { parameters } = useLocation();
  const [usualColumns, setUsualColumns] = useState<string[]>([]);
  const columns = parameters.has("column")
    ? withinLimit(parameters.getAll("column").filter(Boolean))
    : usualColumns;
  const offset = Math.max(Math.floor(numberIn(parameters, "offset") ?? 0), 0);
  const filters = Object.fromEntries(
    ["q", "project", "status", "tag", "sort", "order"].map((name) => [
      name,
      parameters.get(name) ?? undefined,
    ]),
  );
  const question = {
    route: "runs",
    parameters: { ...filters, columns: JSON.stringify(columns), offset, limit: PAGE_RUNS, wait: 1 },
  };
  const list = useLoaded(
    JSON.stringify(question),
    async (signal) => ({ ...(await ask<RunList>(question, signal)), columns, offset }),
    { everyMs: 1000 },
  );
  const choices = list.data?.choices;
  useEffect(() => {
    const key = choices?.headline_key;
    if (key && usualColumns.length === 0) setUsualColumns([`last:${key}`, `best:${key}`]);
  }, [choices, usualColumns]);
  // An offset past the end gives the last page.
  const matching = list.isLoading ? 0 : (list.data?.matching ?? 0);
  useEffect(() => {
    if (matching > 0 && offset >= matching)
      change({ offset: Math.floor((matching - 1) / PAGE_RUNS) * PAGE_RUNS || null });
  }, [matching, offset]);
  const picked = parameters.getAll("pick");

  if (list.data?.total === 0 && !list.error) return <FirstRun />;
  return (
    <>
      <header class="heading">
        <h1>
          Runs <span class="muted">{list.data && number(list.data.matching)}</span>
        </h1>
      </header>
      <div class="toolbar">
        <Search name="q" label="Search: a name, lr<0.01, host=node7" also={FIRST_PAGE} />
        <Select
          name="project"
          label="Project"
          none="All projects"
          options={choices?.projects ?? []}
          also={FIRST_PAGE}
        />
        <Select
          name="status"
          label="Status"
          none="Any status"
          options={[...Status.ALL]}
          also={FIRST_PAGE}
        />
        <Select
          name="tag"
          label="Tag"
          none="Any tag"
          options={choices?.tags ?? []}
          also={FIRST_PAGE}
        />
        {choices && (
          <ColumnChooser
            columns={columns}
            project={filters.project}
            version={`${list.data?.total} ${choices.headline_key}`}
          />
        )}
        {picked.length > 1 ? (
          <a class="button primary push" href={linkTo("compare", { pick: picked })}>
            Compare {counted(picked.length, "run")}
          </a>
        ) : (
          <span class="muted push">Tick runs to compare them.</span>
        )}
      </div>
      <Loaded of={list}>
        {(page) => (
          <>
            {page.not_understood.map((sentence) => (
              <p key={sentence} class="problem" role="alert">
                {sentence}
              </p>
            ))}
            {page.runs.length > 0 && (
              <RunsTable runs={page.runs} columns={page.columns} best={page.best} />
            )}
            {page.matching === 0 && page.not_understood.length === 0 && (
              <Empty title="No run matches">
                <a href={linkTo("runs")}>Clear the search and filters.</a>
              </Empty>
            )}
            <Pager offset={page.offset} matching={page.matching} />
          </>
        )}
      </Loaded>
    </>
  );
}
