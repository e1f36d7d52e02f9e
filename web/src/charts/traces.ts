// Loads what one chart shows: each of its keys in each of its runs, all on one grid.
import { type ApiError, ask, type Question } from "../data/api";
import { about, type LiveRun } from "../data/liveRun";
import type { Chart } from "../data/types";
import { interpolate } from "./curves";
import type { ChartSettings, Range } from "./settings";

export interface ChartedRun extends LiveRun {
  startedAt: number;
  label: string;
  /** Runs of one group are drawn as their mean and spread. */
  group?: string;
}

export interface Trace {
  run: ChartedRun;
  key: string;
  chart: Chart;
  /** Turns one of the chart's steps or times into a place on the x axis. */
  place: (position: number) => number;
}

interface Wanted {
  runs: ChartedRun[];
  keys: string[];
  settings: ChartSettings;
  buckets: number;
}

/** Null if the run has no such key. */
function askChart(run: ChartedRun, parameters: Question["parameters"], signal: AbortSignal) {
  return ask<Chart>(about(run, "chart", parameters), signal).catch((error: ApiError) =>
    error.status === 404 ? null : Promise.reject(error),
  );
}

/** The steps at which the x key lies in the range, with a bucket to spare on each side. */
function stepsIn(chart: Chart, [from, to]: Range): Range {
  const first = chart.max.findIndex((value) => value !== null && value >= from);
  const last = chart.min.findLastIndex((value) => value !== null && value <= to);
  return [
    chart.x[first < 0 ? chart.x.length - 1 : Math.max(first - 1, 0)] ?? 0,
    chart.x_last[Math.min(last + 1, chart.x.length - 1)] ?? 0,
  ];
}

/** Which of a run's steps or times are in view, and where each goes. Null if it lacks the x key. */
async function viewOf(run: ChartedRun, { settings, buckets }: Wanted, signal: AbortSignal) {
  const { axis, xKey, range } = settings;
  if (!xKey) {
    const origin = axis === "time" ? run.startedAt : 0;
    return { range: range?.map((x) => x + origin), place: (position: number) => position - origin };
  }
  const question = { key: xKey, axis, buckets };
  const whole = await askChart(run, question, signal);
  const steps = whole && range && stepsIn(whole, range);
  const chart = steps
    ? await askChart(run, { ...question, from: steps[0], to: steps[1] }, signal)
    : whole;
  const known = chart?.x.flatMap((step, index) => {
    const value = chart.mean[index] ?? null;
    return value === null ? [] : { step: (step + (chart.x_last[index] ?? step)) / 2, value };
  });
  if (!known?.length) return null;
  const [xs, ys] = [known.map(({ step }) => step), known.map(({ value }) => value)];
  return { range: steps ?? undefined, place: (step: number) => interpolate(xs, ys, step) ?? 0 };
}

/** `width` is that of the last load, which spares most of the second round of questions. */
export async function loadTraces(
  wanted: Wanted,
  width: number,
  signal: AbortSignal,
): Promise<Trace[]> {
  const { runs, keys, settings, buckets } = wanted;
  const load = async (run: ChartedRun) => {
    const view = await viewOf(run, wanted, signal);
    if (!view) return [];
    const [from, to] = view.range ?? [];
    return Promise.all(
      keys.map(async (key) => {
        const at = (least: number) =>
          askChart(
            run,
            {
              key,
              axis: settings.axis,
              from,
              to,
              rank: settings.rank,
              buckets,
              width: least || undefined,
            },
            signal,
          );
        return { run, key, place: view.place, at, chart: await at(width) };
      }),
    );
  };
  const loaded = (await Promise.all(runs.map(load))).flat();
  const widest = Math.max(...loaded.map(({ chart }) => chart?.width ?? 0));
  const traces = await Promise.all(
    loaded.map(async ({ at, chart, ...rest }) => {
      const onGrid = chart?.width && chart.width < widest ? await at(widest) : chart;
      return onGrid ? [{ ...rest, chart: onGrid }] : [];
    }),
  );
  return traces.flat();
}
