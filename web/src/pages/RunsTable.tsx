import type { ComponentChildren } from "preact";
import { isFatal } from "../data/findings";
import { change, linkTo, useLocation } from "../data/location";
import { Status, Verdict } from "../data/schema";
import { condition } from "../data/search";
import type { Cell, RunList, RunRow } from "../data/types";
import { ago, counted, duration, exact, logged, moment, number, typed, words } from "../ui/format";
import { Meter, Prose, StatusBadge } from "../ui/parts";

export const MOST_COMPARED = 20;

/** How the URL names a run among several. */
export const pickOf = (run: RunRow) => JSON.stringify([run.project, run.name]);

function Sorter({
  column,
  label,
  isNumber,
  ascendsFirst,
  children,
}: {
  column: string;
  label: string;
  isNumber?: boolean;
  ascendsFirst?: boolean;
  children?: ComponentChildren;
}) {
  const { parameters } = useLocation();
  const isActive = (parameters.get("sort") ?? "started_at") === column;
  const isAscending = parameters.get("order") === "asc";
  const ascendsNext = isActive ? !isAscending : ascendsFirst;
  return (
    <th
      class={isNumber ? "number" : ""}
      aria-sort={isActive ? (isAscending ? "ascending" : "descending") : undefined}
    >
      <button
        type="button"
        class="plain"
        title={column.startsWith("last:") ? "On the lowest rank" : undefined}
        onClick={() => change({ sort: column, order: ascendsNext ? "asc" : null, offset: null })}
      >
        {label}
      </button>
      {children}
    </th>
  );
}

const kindAndKey = (column: string) => column.split(/:(.*)/s) as [string, string];

/** The heading of a column that the user has added. */
function AddedColumn({
  column,
  columns,
  best,
}: {
  column: string;
  columns: string[];
  best: RunList["best"];
}) {
  const isSorted = useLocation().parameters.get("sort") === column;
  const [kind, key] = kindAndKey(column);
  const directionOf = (one: string) => best[columns.indexOf(one)] ?? /^(min|max):/.exec(one)?.[1];
  const direction = directionOf(column);
  // A key's last value sorts the way that its best does.
  const sibling = columns.find((other) => kindAndKey(other)[1] === key && directionOf(other));
  const label = kind === "config" ? key : `${direction ? "best" : kind} ${key}`;
  const turn = () => {
    const turned = `${direction === "min" ? "max" : "min"}:${key}`;
    change({
      column: [...new Set(columns.map((other) => (other === column ? turned : other)))],
      ...(isSorted && { sort: turned, order: direction === "min" ? null : "asc" }),
    });
  };
  const remove = () =>
    change({
      column: [...columns.filter((other) => other !== column), ""],
      ...(isSorted && { sort: null, order: null }),
    });
  return (
    <Sorter
      column={column}
      label={label}
      isNumber
      ascendsFirst={(direction ?? directionOf(sibling ?? "")) !== "max"}
    >
      {direction && (
        <button
          type="button"
          class="tag"
          title={`Take the ${direction === "min" ? "highest" : "lowest"} ${key} as the best`}
          onClick={turn}
        >
          {direction === "min" ? "lowest" : "highest"}
        </button>
      )}
      <button type="button" class="plain remove" aria-label={`Remove ${label}`} onClick={remove}>
        ×
      </button>
    </Sorter>
  );
}

function Progress({ run }: { run: RunRow }) {
  const step =
    run.step === null ? "" : `step ${typeof run.step === "number" ? number(run.step) : run.step}`;
  if (run.fraction_done === null) return <span class="muted">{step}</span>;
  return (
    <>
      <div class="progress" title={step}>
        <Meter
          fraction={run.fraction_done}
          colour={run.status === Status.RUNNING ? "accent" : "faint"}
        />{" "}
        {Math.floor(100 * run.fraction_done)}%
      </div>
      {run.seconds_remaining !== null && !run.verdict?.is_hanging && (
        <div class="muted small">{duration(run.seconds_remaining)} left</div>
      )}
    </>
  );
}

function TopFinding({ verdict }: RunRow) {
  if (!verdict) return <span class="muted">Diagnosing…</span>;
  if (verdict.verdict === Verdict.HEALTHY) return <span class="good">No rank is at fault</span>;
  return (
    <div class="finding" title={verdict.summary ?? ""}>
      {verdict.kind ? (
        <strong class={isFatal(verdict.kind) ? "bad" : "warm"}>
          {words(verdict.kind)}
          {verdict.findings > 1 && ` +${verdict.findings - 1}`}
        </strong>
      ) : (
        <span class="status inconclusive">Inconclusive</span>
      )}{" "}
      <Prose text={verdict.summary ?? ""} />
    </div>
  );
}

const valueText = (value: Cell, column = "") =>
  value === null
    ? "–"
    : typeof value === "number" && !column.startsWith("config:")
      ? logged(value)
      : column.startsWith("config:")
        ? typed(value)
        : exact(value);

export function RunsTable({
  runs,
  columns,
  best,
}: {
  runs: RunRow[];
  columns: string[];
  best: RunList["best"];
}) {
  const picked = useLocation().parameters.getAll("pick");
  const toggle = (pick: string) =>
    change({
      pick: picked.includes(pick) ? picked.filter((other) => other !== pick) : [...picked, pick],
    });
  const shown = runs.map(pickOf);
  const hasAll = picked.length >= MOST_COMPARED || shown.every((pick) => picked.includes(pick));
  const toggleAll = () =>
    change({ pick: hasAll ? null : [...new Set([...picked, ...shown])].slice(0, MOST_COMPARED) });
  return (
    <div class="card scrolls flush">
      <table class="runs">
        <thead>
          <tr>
            <td>
              <input
                type="checkbox"
                aria-label={`Tick all, up to ${MOST_COMPARED}`}
                checked={hasAll}
                onChange={toggleAll}
              />
            </td>
            <Sorter column="name" label="Run" ascendsFirst />
            <Sorter column="status" label="Status" />
            <Sorter column="fraction_done" label="Progress" />
            <Sorter column="goodput" label="Goodput" isNumber />
            <th>Top finding</th>
            {columns.map((column) => (
              <AddedColumn key={column} column={column} columns={columns} best={best} />
            ))}
            <Sorter column="duration" label="Duration" isNumber />
            <Sorter column="started_at" label="Started" isNumber />
          </tr>
        </thead>
        <tbody>
          {runs.map((run) => (
            <tr key={pickOf(run)}>
              <td>
                <input
                  type="checkbox"
                  aria-label={`Compare ${run.name}`}
                  checked={picked.includes(pickOf(run))}
                  disabled={picked.length >= MOST_COMPARED && !picked.includes(pickOf(run))}
                  onChange={() => toggle(pickOf(run))}
                />
              </td>
              <td class="name">
                <a href={linkTo("run", { project: run.project, run: run.name })}>{run.name}</a>
                <div class="muted small">
                  {run.project} · {counted(run.world_size, "rank")}
                  {run.attempts > 1 && ` · ${counted(run.attempts, "attempt")}`}{" "}
                  {run.group && (
                    <button
                      type="button"
                      class="tag"
                      onClick={() =>
                        change({ q: condition("group", run.group ?? ""), offset: null })
                      }
                    >
                      group {run.group}
                    </button>
                  )}
                  {run.tags.slice(0, 6).map((tag) => (
                    <button
                      key={tag}
                      type="button"
                      class="tag"
                      onClick={() => change({ tag, offset: null })}
                    >
                      {tag}
                    </button>
                  ))}
                </div>
              </td>
              <td>
                <StatusBadge status={run.status} isHanging={run.verdict?.is_hanging} />
              </td>
              <td class="unbroken">
                <Progress run={run} />
              </td>
              <td class="number">
                {typeof run.verdict?.goodput === "number"
                  ? `${run.verdict.goodput.toFixed(0)}%`
                  : "–"}
              </td>
              <td>
                <TopFinding {...run} />
              </td>
              {columns.map((column, index) => (
                <td
                  key={column}
                  class={typeof run.values[index] === "string" ? "text right" : "number"}
                  title={exact(run.values[index] ?? "")}
                >
                  {valueText(run.values[index] ?? null, column)}
                </td>
              ))}
              <td class="number">{duration(run.duration)}</td>
              <td class="number muted" title={moment(run.started_at, true)}>
                {ago(run.started_at)}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
