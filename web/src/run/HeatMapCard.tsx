import { useEffect, useMemo, useRef } from "preact/hooks";
import { meanOf } from "../charts/curves";
import { type LiveRun, useAbout } from "../data/liveRun";
import { change, numberIn, useLocation } from "../data/location";
import type { HeatMap } from "../data/types";
import { Choice, Select, Toggle } from "../ui/controls";
import { useScrollTo } from "../ui/hooks";
import { Card } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { theme } from "../ui/theme";
import { CellPanel } from "./CellPanel";
import { HeatCanvas, type Spot } from "./HeatCanvas";
import { type Grouping, groupingsOf, layOut, palette } from "./heatLayout";
import { WaitList } from "./WaitList";

function Legend() {
  theme.useValue();
  const stops = Array.from({ length: 16 }, (_, index) => 10 * index - 50).map(palette());
  return (
    <span class="legend">
      −50% <i style={{ background: `linear-gradient(to right, ${stops})` }} /> +100%
    </span>
  );
}

/** A column from `first` on in which the rank is as slow as it often is, and so no mere outlier. */
function tellingColumn(row: (number | null)[], first = 0): number {
  const known = row
    .slice(first)
    .filter((percent) => percent !== null)
    .sort((a, b) => a - b);
  return row.lastIndexOf(known[Math.floor(0.75 * known.length)] ?? row.at(-1) ?? null);
}

/** The ranks that are slowest over the whole map, or in its last columns. */
function furthestFromPeers(map: HeatMap) {
  const [LEAST_OVERALL, LEAST_LATELY, LATE_COLUMNS] = [3, 10, 3];
  const late = Math.max(map.columns.length - LATE_COLUMNS, 0);
  const ranks = map.percent.map((row, index) => {
    const overall = meanOf(row.filter((percent) => percent !== null)) || 0;
    const lately = Math.min(...row.slice(late).map((percent) => percent ?? 0));
    const isLate = lately >= Math.max(LEAST_LATELY, 2 * overall);
    return {
      index,
      isLate,
      percent: isLate ? lately : overall,
      column: tellingColumn(row, isLate ? late : 0),
    };
  });
  return ranks
    .filter(({ percent }) => percent >= LEAST_OVERALL)
    .sort((a, b) => b.percent - a.percent)
    .slice(0, 5);
}

function Body({
  run,
  map,
  grouping,
  blamed,
}: {
  run: LiveRun;
  map: HeatMap;
  grouping: Grouping;
  blamed: Set<number>;
}) {
  const { parameters } = useLocation();
  const isExpanded = parameters.has("every");
  const layout = useMemo(() => layOut(map, grouping, isExpanded), [map, grouping, isExpanded]);
  const furthest = useMemo(() => furthestFromPeers(map), [map]);
  const [rank, step, since] = ["rank", "step", "since"].map((name) => numberIn(parameters, name));
  const index = map.ranks.findIndex((place) => place.rank === rank);
  const columnOf = (wanted: number) => map.columns.findIndex(([, last]) => wanted <= last);
  // A finding's link names no step. The one that is chosen then stays, while a live run grows.
  const spot = {
    index,
    column:
      step === undefined
        ? tellingColumn(map.percent[index] ?? [], Math.max(columnOf(since ?? 0), 0))
        : columnOf(step),
  };
  useEffect(() => {
    if (step === undefined && index >= 0)
      change({ step: map.columns[spot.column]?.[0], since: null });
  }, [step, index]);
  const canvas = useRef<HTMLDivElement>(null);
  useScrollTo(canvas, parameters.get("show") === "heat" ? String(rank) : null, "center");
  const steps = spot.index >= 0 ? map.columns[spot.column] : undefined;
  const select = ({ index, column }: Spot) =>
    change({ rank: map.ranks[index]?.rank, step: map.columns[column]?.[0], show: null });
  const perRow = layout.rows[0]?.members.length ?? 1;
  return (
    <>
      <div ref={canvas}>
        <HeatCanvas
          map={map}
          layout={layout}
          blamed={blamed}
          selected={steps && spot}
          onSelect={select}
        />
      </div>
      <div class="toolbar">
        {furthest.length > 0 && <span class="muted">Furthest from their peers:</span>}
        {furthest.map((one) => (
          <button key={one.index} type="button" class="tag" onClick={() => select(one)}>
            rank {map.ranks[one.index]?.rank} +{Math.round(one.percent)}%{one.isLate && " lately"}
          </button>
        ))}
        <span class="muted push">
          {perRow > 1 && `A row shows the slowest of ${perRow} ranks.`}
        </span>
        <Legend />
      </div>
      {steps && rank !== undefined && <CellPanel run={run} rank={rank} steps={steps} />}
      <WaitList run={run} to={steps?.[1] ?? numberIn(parameters, "last")} />
    </>
  );
}

export function HeatMapCard({ run, blamed }: { run: LiveRun; blamed: Set<number> }) {
  const { parameters } = useLocation();
  const [from, to] = [numberIn(parameters, "first"), numberIn(parameters, "last")];
  const loaded = useAbout<HeatMap>(run, "heat-map", {
    phase: parameters.get("phase") ?? undefined,
    from,
    to,
  });
  const { ranks = [], phases = [] } = loaded.data ?? {};
  const groupings = useMemo(() => (loaded.data ? groupingsOf(loaded.data) : {}), [loaded.data]);
  const asked = parameters.get("group") ?? "stage";
  const grouping = Object.hasOwn(groupings, asked) ? asked : "rank";
  const tools = (
    <>
      {from !== undefined && (
        <button type="button" onClick={() => change({ first: null, last: null }, true)}>
          All steps
        </button>
      )}
      {ranks.length > 1 && (
        <Select
          name="phase"
          label="Phase"
          none="All own work"
          options={phases.map(({ name }) => name)}
        />
      )}
      {Object.keys(groupings).length > 1 && (
        <Choice name="group" label="Grouping" options={groupings} value={grouping} />
      )}
      {ranks.length > 128 && <Toggle name="every" label="Every rank" />}
    </>
  );
  return (
    <Card
      title="Each rank against its peers"
      hint="Time beyond its peers' median or, without peers, beyond its own early steps, as a share of own work. Choose a cell to see why."
      tools={tools}
    >
      <Loaded of={loaded}>
        {(map) =>
          map.ranks.length > 1 ? (
            <Body run={run} map={map} grouping={grouping} blamed={blamed} />
          ) : from !== undefined ? (
            <Empty title="None of these steps is timed">Press All steps.</Empty>
          ) : (
            <Empty title={map.ranks.length ? "One rank has no peers" : "No steps are timed"}>
              Start every rank with <code>stepwatch run</code>, or put{" "}
              <code>with run.step(n):</code> around each step.
            </Empty>
          )
        }
      </Loaded>
    </Card>
  );
}
