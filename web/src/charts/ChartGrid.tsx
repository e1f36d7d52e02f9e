import { useMemo, useRef } from "preact/hooks";
import { change, numberIn, useLocation } from "../data/location";
import { Key } from "../data/schema";
import type { Keys } from "../data/types";
import { Choice, Search, Select, Toggle } from "../ui/controls";
import { counted, naturally, number } from "../ui/format";
import { useScrollTo } from "../ui/hooks";
import { Empty } from "../ui/states";
import { ChartCard, titleOf } from "./ChartCard";
import { usePins } from "./pins";
import { type ChartSettings, useChartSettings } from "./settings";
import type { ChartedRun } from "./traces";

const PAGE_CHARTS = 48;
const RUNAWAY_KEYS = 5000;
const MOST_TOGETHER = 12;
const MOST_X_KEYS = 1000;
const UNZOOMED = { from: null, to: null };
const { HARDWARE_PREFIX: HARDWARE, PHASE_PREFIX: PHASE } = Key;
// Only the order of the charts depends on these patterns.
const FIRST = [
  RegExp(`^${Key.STEP_TIME}$`),
  RegExp(`^${HARDWARE}gpu_`),
  RegExp(`^${HARDWARE}(process_(?!children)|job_.*percent|cpu_.*percent)`),
  RegExp(`^${HARDWARE}.*_per_s$`),
  RegExp(`^(?!${PHASE}|${HARDWARE}|${Key.FINGERPRINT_PREFIX}|time/|trainer/)`),
  RegExp(`^${PHASE}`),
  /^/,
];

/** What people look at first comes first, and a large family such as a norm for each layer later. */
function inOrderOfInterest(keys: string[], headline: string | null): string[] {
  const familyOf = (key: string) => key.replace(/[/\d].*/s, "");
  const sizes = new Map<string, number>();
  for (const key of keys) sizes.set(familyOf(key), (sizes.get(familyOf(key)) ?? 0) + 1);
  const ranked = keys.map((key) => ({
    key,
    place: key === headline ? -1 : FIRST.findIndex((pattern) => pattern.test(key)),
    crowd: Math.max(sizes.get(familyOf(key)) ?? 0, MOST_TOGETHER),
  }));
  return ranked
    .sort((a, b) => a.place - b.place || a.crowd - b.crowd || naturally(a.key, b.key))
    .map(({ key }) => key);
}

/** A key must have all the words of one of the parts between bars. */
function matcherOf(filter: string) {
  const parts = filter
    .toLowerCase()
    .split("|")
    .filter((part) => part.trim());
  return (key: string) =>
    parts.length === 0 ||
    parts.some((part) => part.split(" ").every((word) => key.toLowerCase().includes(word)));
}

function Toolbar({ settings, xKeys }: { settings: ChartSettings; xKeys: string[] }) {
  return (
    <div class="toolbar">
      <Search name="filter" label="Filter charts, as in loss | lr" also={{ charts: null }} />
      <Toggle name="together" label="On one chart" />
      <Choice
        name="axis"
        label="Axis"
        options={{ step: "Step", time: "Time" }}
        value={settings.xKey ? "" : settings.axis}
        also={{ ...UNZOOMED, x: null }}
      />
      {xKeys.length > 0 && (
        <Select
          name="x"
          label="Key on the x axis"
          none="A key as x"
          options={xKeys.slice(0, MOST_X_KEYS)}
          also={UNZOOMED}
        />
      )}
      <Toggle name="log" label="Log scale" />
      <label>
        Smoothing
        <input
          type="range"
          min={0}
          max={0.99}
          step={0.01}
          value={settings.smoothing}
          onInput={(event) => change({ smooth: Number(event.currentTarget.value) || null })}
        />
      </label>
      <label>
        Rank
        <input
          type="number"
          min={0}
          placeholder="all"
          value={settings.rank ?? ""}
          onInput={(event) => change({ only: event.currentTarget.value || null })}
        />
      </label>
    </div>
  );
}

interface Props extends Keys {
  runs: ChartedRun[];
  defaultAxis?: ChartSettings["axis"];
  isPreview?: boolean;
}

export function ChartGrid({
  runs,
  keys,
  definitions,
  headline_key,
  defaultAxis = "step",
  isPreview,
}: Props) {
  const { parameters } = useLocation();
  const settings = useChartSettings(defaultAxis);
  const [allPins, togglePin] = usePins(runs[0]?.project ?? "");
  const filter = parameters.get("filter") ?? "";
  const ordered = useMemo(() => inOrderOfInterest(keys, headline_key), [keys, headline_key]);
  const matching = useMemo(() => ordered.filter(matcherOf(filter)), [ordered, filter]);
  const isTogether = parameters.has("together");
  const pins = allPins.filter((pin) => pin.some((key) => matching.includes(key)));
  const pinned = new Set(allPins.map(titleOf));
  const together = isTogether && matching.length > 0 ? [matching.slice(0, MOST_TOGETHER)] : [];
  const charts = isTogether
    ? together
    : [...pins, ...matching.filter((key) => !pinned.has(key)).map((key) => [key])];
  const most = isPreview
    ? Math.max(pins.length, 3)
    : (numberIn(parameters, "charts") ?? PAGE_CHARTS);
  const large = isTogether ? titleOf(charts[0] ?? []) : parameters.get("large");
  const shown = charts.filter((chart, index) => index < most || titleOf(chart) === large);
  const enlarged = useRef<HTMLDivElement>(null);
  useScrollTo(enlarged, isTogether ? null : large, "nearest");
  return (
    <>
      {!isPreview && (
        <Toolbar
          settings={settings}
          xKeys={ordered.filter((key) => !key.startsWith(HARDWARE) && !key.startsWith(PHASE))}
        />
      )}
      {settings.range && (
        <button type="button" class="reset" onClick={() => change(UNZOOMED, true)}>
          Reset zoom
        </button>
      )}
      {!isPreview && keys.length > RUNAWAY_KEYS && (
        <p class="note">
          There are {number(keys.length)} keys. If the step or a time is part of a key, log it as
          the step instead.
        </p>
      )}
      {isTogether && matching.length > MOST_TOGETHER && (
        <p class="note">
          These are the first {MOST_TOGETHER} of {counted(matching.length, "key")}. Choose them with
          the filter.
        </p>
      )}
      {matching.length === 0 && <Empty title="No chart matches">Shorten the filter.</Empty>}
      <div class="charts">
        {shown.map((chart) => {
          const title = titleOf(chart);
          return (
            <div
              key={title}
              class={title === large ? "wide" : ""}
              ref={title === large ? enlarged : undefined}
            >
              <ChartCard
                runs={runs}
                keys={chart}
                definition={definitions[title]}
                settings={settings}
                isLarge={title === large}
                tools={
                  <button
                    type="button"
                    class="plain pin"
                    aria-label={`Pin ${title}`}
                    aria-pressed={pinned.has(title)}
                    title="Keep first, in every run of the project"
                    onClick={() => togglePin(chart)}
                  >
                    {pinned.has(title) ? "★" : "☆"}
                  </button>
                }
              />
            </div>
          );
        })}
      </div>
      {!isPreview && charts.length > most && (
        <button type="button" class="more" onClick={() => change({ charts: most + PAGE_CHARTS })}>
          Show more of {counted(charts.length, "chart")}
        </button>
      )}
    </>
  );
}
