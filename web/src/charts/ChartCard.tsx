import type { ComponentChildren } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { change } from "../data/location";
import { Key } from "../data/schema";
import type { Keys } from "../data/types";
import { useLoaded } from "../data/useData";
import { compact, reading } from "../ui/format";
import { useIsVisible } from "../ui/hooks";
import { Empty, Loaded } from "../ui/states";
import { seriesColour } from "../ui/theme";
import { combined, curveOf } from "./curves";
import { Plot } from "./Plot";
import { indexAt, type Line, LinesReadout, TraceReadout, valueAt } from "./Readout";
import type { ChartSettings, Range } from "./settings";
import { type ChartedRun, loadTraces, type Trace } from "./traces";

interface Props {
  runs: ChartedRun[];
  keys: string[];
  definition?: Keys["definitions"][string];
  settings: ChartSettings;
  isLarge: boolean;
  tools?: ComponentChildren;
}

export const titleOf = (keys: string[]) => keys.join(", ");

/** The same run or group has the same colour in every chart, whichever of them have the key. */
export function lineNames(runs: Pick<ChartedRun, "label" | "group">[]): string[] {
  return [...new Set(runs.map((run) => run.group ?? run.label))];
}

function linesOf(
  traces: Trace[],
  { runs, keys }: Props,
  smoothing: number,
  isOnKey: boolean,
): Line[] {
  const names = lineNames(runs);
  return names.flatMap((name, place) =>
    keys.flatMap((key, keyPlace) => {
      const own = traces.filter(
        (trace) => trace.key === key && (trace.run.group ?? trace.run.label) === name,
      );
      const colour = seriesColour(place * keys.length + keyPlace);
      const members = own.map((trace) => curveOf(trace, colour, smoothing, isOnKey));
      const [first] = members;
      if (!first) return [];
      const label = [runs.length > 1 && name, (keys.length > 1 || runs.length === 1) && key]
        .filter(Boolean)
        .join(" · ");
      return {
        label,
        traces: own,
        members,
        curve: members.length > 1 ? combined(members, colour) : first,
      };
    }),
  );
}

function zoom(range: Range | null, { axis, xKey }: ChartSettings) {
  const scale = axis === "step" ? 1 : 1000;
  const [from, to] =
    range && !xKey
      ? [Math.floor(range[0] * scale) / scale, Math.ceil(range[1] * scale) / scale]
      : (range ?? []);
  change({ from, to }, true);
}

export const formatOf = (key: string) => (value: number, digits: number) =>
  key.startsWith(Key.HARDWARE_PREFIX) || key.startsWith(Key.PHASE_PREFIX)
    ? reading(key, value, digits)
    : compact(value, digits);

export function ChartCard(props: Props) {
  const { runs, keys, definition, settings, isLarge, tools } = props;
  const title = titleOf(keys);
  const figure = useRef<HTMLElement>(null);
  const [cursor, setCursor] = useState<number | null>(null);
  const identity = JSON.stringify([
    runs.map(({ project, run, label, group }) => [project, run, label, group]),
    { ...settings, smoothing: 0, isLog: false },
    isLarge,
  ]);
  const grid = useRef({ identity, width: 0 });
  const loaded = useLoaded(
    useIsVisible(figure) ? identity : null,
    async (signal) => {
      const width = grid.current.identity === identity ? grid.current.width : 0;
      const traces = await loadTraces(
        { runs, keys, settings, buckets: isLarge ? 1600 : 600 },
        width,
        signal,
      );
      grid.current = { identity, width: Math.max(0, ...traces.map(({ chart }) => chart.width)) };
      return { ...settings, traces };
    },
    { version: runs.map((run) => run.version).join() },
  );
  const isOnKey = Boolean(loaded.data?.xKey);
  const lines = useMemo(
    () => linesOf(loaded.data?.traces ?? [], props, settings.smoothing, isOnKey),
    [loaded.data, settings.smoothing],
  );
  const curves = useMemo(() => lines.map(({ curve }) => curve), [lines]);
  const only = runs.length === 1 && keys.length === 1 ? loaded.data?.traces[0] : undefined;
  const shareUnit = keys.length === 1 || keys.every((key) => key.startsWith(Key.PHASE_PREFIX));

  return (
    <figure ref={figure} class="card chart" aria-label={title} aria-busy={loaded.isLoading}>
      <figcaption>
        <button
          type="button"
          class="plain title"
          title={definition?.description ?? (isLarge ? "Shrink" : "Enlarge")}
          aria-pressed={isLarge}
          onClick={() => change({ large: isLarge ? null : title })}
        >
          {title}
        </button>
        {only && (
          <span class="value" title="The mean across ranks">
            {valueAt(only, indexAt(only, cursor, isOnKey))}{" "}
            {definition?.unit !== "1" && <span class="muted">{definition?.unit}</span>}
          </span>
        )}
        {tools}
      </figcaption>
      <Loaded of={loaded}>
        {(shown) =>
          !shown.range && curves.every(({ x }) => x.length === 0) ? (
            <Empty title="No points here">Try another axis, or all ranks.</Empty>
          ) : (
            <Plot
              label={`Chart of ${title}. Arrows move the cursor; plus, minus and 0 zoom.`}
              curves={curves}
              axis={shown.xKey ? "any" : shown.axis}
              range={shown.range}
              isLog={settings.isLog}
              height={isLarge ? 420 : 190}
              formatY={formatOf(shareUnit ? (keys[0] ?? "") : "")}
              onZoom={(chosen) => zoom(chosen, shown)}
              onCursor={setCursor}
            />
          )
        }
      </Loaded>
      {only ? (
        <TraceReadout
          trace={only}
          cursor={cursor}
          isOnKey={isOnKey}
          onGoTo={(position) =>
            zoom(
              [only.place(position - 20), only.place(position + 20)].sort((a, b) => a - b) as Range,
              settings,
            )
          }
        />
      ) : (
        <LinesReadout lines={lines} cursor={cursor} isOnKey={isOnKey} />
      )}
      {settings.isLog &&
        curves.some(({ band }) => band?.min.some((value) => value !== null && value <= 0)) && (
          <p class="readout warm">The log scale leaves out values of 0 and below.</p>
        )}
    </figure>
  );
}
