import { useMemo, useRef, useState } from "preact/hooks";
import { type ApiError, ask } from "../data/api";
import { about, type LiveRun } from "../data/liveRun";
import { change } from "../data/location";
import type { Chart, Keys } from "../data/types";
import { useLoaded } from "../data/useData";
import { compact, reading } from "../ui/format";
import { useIsVisible } from "../ui/hooks";
import { Empty, Loaded } from "../ui/states";
import { seriesColour } from "../ui/theme";
import { curveOf } from "./curves";
import { Plot, type Range } from "./Plot";
import { indexAt, Readout, reaches, valueAt } from "./Readout";

export interface ChartedRun extends LiveRun {
  startedAt: number;
}

export interface ChartSettings {
  axis: "step" | "time";
  smoothing: number;
  isLog: boolean;
  range?: Range;
  rank?: number;
}

interface Props {
  runs: ChartedRun[];
  name: string;
  definition?: Keys["definitions"][string];
  settings: ChartSettings;
  isLarge: boolean;
}

function loadChart(run: ChartedRun, { name, settings, isLarge }: Props, signal: AbortSignal) {
  const { axis, range, rank } = settings;
  const [from, to] = range?.map((x) => x + (axis === "time" ? run.startedAt : 0)) ?? [];
  const question = about(run, "chart", {
    key: name,
    axis,
    from,
    to,
    rank,
    buckets: isLarge ? 1600 : 600,
  });
  // Not every run has every key.
  return ask<Chart>(question, signal).catch((error: ApiError) =>
    error.status === 404 ? null : Promise.reject(error),
  );
}

function zoom(range: Range | null, axis: string) {
  const scale = axis === "step" ? 1 : 1000;
  const [from, to] = range
    ? [Math.floor(range[0] * scale) / scale, Math.ceil(range[1] * scale) / scale]
    : [];
  change({ from, to }, true);
}

export function ChartCard(props: Props) {
  const { runs, name, definition, settings, isLarge } = props;
  const figure = useRef<HTMLElement>(null);
  const [cursor, setCursor] = useState<number | null>(null);
  const identity = JSON.stringify([
    runs.map(({ project, run }) => [project, run]),
    settings.axis,
    settings.range,
    settings.rank,
    isLarge,
  ]);
  const loaded = useLoaded(
    useIsVisible(figure) ? identity : null,
    async (signal) => ({
      ...settings,
      charts: await Promise.all(runs.map((run) => loadChart(run, props, signal))),
    }),
    { version: runs.map((run) => run.version).join() },
  );
  const charts = loaded.data?.charts;
  const curves = useMemo(
    () =>
      charts?.flatMap((chart, index) =>
        chart ? curveOf(chart, seriesColour(index), settings.smoothing) : [],
      ) ?? [],
    [charts, settings.smoothing],
  );
  const only = runs.length === 1 && curves.length === 1 ? charts?.[0] : null;
  const hasUnit = /^(system|phase)\//.test(name);

  return (
    <figure
      ref={figure}
      class={`card chart ${isLarge ? "large" : ""}`}
      aria-label={name}
      aria-busy={loaded.isLoading}
    >
      <figcaption>
        <button
          type="button"
          class="plain clipped"
          title={definition?.description ?? `${name}: ${isLarge ? "shrink" : "enlarge"}`}
          aria-pressed={isLarge}
          onClick={() => change({ large: isLarge ? null : name })}
        >
          {name}
        </button>
        {only && (
          <span class="value" title="The mean across ranks">
            {valueAt(only, name, indexAt(only, cursor))}{" "}
            {definition?.unit !== "1" && <span class="muted">{definition?.unit}</span>}
          </span>
        )}
      </figcaption>
      <Loaded of={loaded}>
        {({ axis, range }) =>
          !range && curves.every(({ x }) => x.length === 0) ? (
            <Empty title="No points here">Try the other axis, or all ranks.</Empty>
          ) : (
            <Plot
              label={`Chart of ${name}. Arrows move the cursor; plus, minus and 0 zoom.`}
              curves={curves}
              axis={axis}
              range={range}
              isLog={settings.isLog}
              height={isLarge ? 420 : 190}
              formatY={(value, digits) =>
                hasUnit ? reading(name, value, digits) : compact(value, digits)
              }
              onZoom={(chosen) => zoom(chosen, axis)}
              onCursor={setCursor}
            />
          )
        }
      </Loaded>
      {only && <Readout chart={only} name={name} cursor={cursor} />}
      {settings.isLog &&
        curves.some(({ band }) => band?.min.some((value) => value !== null && value <= 0)) && (
          <p class="readout warm">The log scale leaves out values of 0 and below.</p>
        )}
      {runs.length > 1 && (
        <p class="readout">
          {charts?.map(
            (chart, index) =>
              chart && (
                <span key={index} title={runs[index]?.run}>
                  <i class="swatch" style={{ background: `var(--${seriesColour(index)})` }} />
                  {reaches(chart, cursor) ? valueAt(chart, name, indexAt(chart, cursor)) : "–"}
                </span>
              ),
          )}
        </p>
      )}
    </figure>
  );
}
