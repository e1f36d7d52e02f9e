import { numberIn, useLocation } from "../data/location";

export type Range = [number, number];

export interface ChartSettings {
  axis: "step" | "time";
  /** A key whose value at each step takes the step's place. */
  xKey?: string;
  smoothing: number;
  isLog: boolean;
  range?: Range;
  rank?: number;
}

export function useChartSettings(defaultAxis: ChartSettings["axis"]): ChartSettings {
  const { parameters } = useLocation();
  const [from, to] = [numberIn(parameters, "from"), numberIn(parameters, "to")];
  const xKey = parameters.get("x") ?? undefined;
  return {
    axis: !xKey && (parameters.get("axis") ?? defaultAxis) === "time" ? "time" : "step",
    xKey,
    smoothing: Math.min(Math.max(numberIn(parameters, "smooth") ?? 0, 0), 0.99),
    isLog: parameters.has("log"),
    range: from !== undefined && to !== undefined && from < to ? [from, to] : undefined,
    rank: numberIn(parameters, "only"),
  };
}
