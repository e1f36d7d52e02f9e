import { useMemo } from "preact/hooks";
import { type LiveRun, useAbout } from "../data/liveRun";
import { change, numberIn, useLocation } from "../data/location";
import type { HeatMap } from "../data/types";
import { Choice, Select, Toggle } from "../ui/controls";
import { Card } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { theme } from "../ui/theme";
import { CellPanel } from "./CellPanel";
import { HeatCanvas, type Spot } from "./HeatCanvas";
import { type Grouping, layOut, palette } from "./heatLayout";

function Legend() {
  theme.useValue();
  const stops = Array.from({ length: 16 }, (_, index) => 10 * index - 50).map(palette());
  return (
    <span class="legend">
      −50% <i style={{ background: `linear-gradient(to right, ${stops})` }} /> +100%
    </span>
  );
}

/** The ranks with the highest mean, each at its worst column. */
function furthestFromPeers(map: HeatMap) {
  const ranks = map.percent.map((row, index) => {
    const known = row.filter((percent) => percent !== null);
    const median = [...known].sort((a, b) => a - b)[Math.floor(0.75 * known.length)] ?? 0;
    return {
      index,
      column: row.lastIndexOf(median),
      mean: known.reduce((sum, percent) => sum + percent, 0) / known.length,
    };
  });
  return ranks
    .filter(({ mean }) => mean >= 3)
    .sort((a, b) => b.mean - a.mean)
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
  const [rank, step] = [numberIn(parameters, "rank"), numberIn(parameters, "step") ?? Number.NaN];
  const spot = {
    index: map.ranks.findIndex((place) => place.rank === rank),
    column: map.columns.findIndex(([first, last]) => first <= step && step <= last),
  };
  const steps = spot.index >= 0 ? map.columns[spot.column] : undefined;
  const select = ({ index, column }: Spot) =>
    change({ rank: map.ranks[index]?.rank, step: map.columns[column]?.[0] });
  const perRow = layout.rows[0]?.members.length ?? 1;
  return (
    <>
      <HeatCanvas
        map={map}
        layout={layout}
        blamed={blamed}
        selected={steps && spot}
        onSelect={select}
      />
      <div class="toolbar">
        {furthest.length > 0 && <span class="muted">Furthest from their peers:</span>}
        {furthest.map((one) => (
          <button key={one.index} type="button" class="tag" onClick={() => select(one)}>
            rank {map.ranks[one.index]?.rank} +{Math.round(one.mean)}%
          </button>
        ))}
        <span class="muted push">
          {perRow > 1 && `A row shows the slowest of ${perRow} ranks.`}
        </span>
        <Legend />
      </div>
      {steps && rank !== undefined && <CellPanel run={run} rank={rank} steps={steps} />}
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
  const hasStages = new Set(ranks.map((place) => place.stage)).size > 1;
  const hasHosts = new Set(ranks.map((place) => place.host)).size > 1;
  const groupings = {
    rank: "By rank",
    ...(hasStages && { stage: "By stage" }),
    ...(hasHosts && { host: "By host" }),
  };
  const asked = parameters.get("group") ?? "stage";
  const grouping = (Object.keys(groupings).includes(asked) ? asked : "rank") as Grouping;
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
      {(hasStages || hasHosts) && (
        <Choice name="group" label="Grouping" options={groupings} value={grouping} />
      )}
      {ranks.length > 128 && <Toggle name="every" label="Every rank" />}
    </>
  );
  return (
    <Card
      title="Each rank against its peers"
      hint="Time beyond the median of the others in its stage, as a share of their own work. Choose a cell to see why."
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
