// The replies that docs/openapi.json describes.

import type * as schema from "./schema";

export type Cell = string | number | bigint | boolean | null;
export type Fields = Record<string, unknown>;
export type Status = (typeof schema.Status.ALL)[number];

export interface RunId {
  project: string;
  run: string;
}

export interface Table {
  columns: string[];
  rows: Cell[][];
}

export interface RunRow {
  project: string;
  name: string;
  status: Status;
  started_at: number;
  duration: number;
  world_size: number;
  attempts: number;
  step: number | null;
  fraction_done: number | null;
  seconds_remaining: number | null;
  tags: string[];
  group: string | null;
  values: Cell[];
  verdict: {
    verdict: string;
    goodput: number | null;
    findings: number;
    hidden_findings: number;
    kind: string | null;
    summary: string | null;
    is_hanging: boolean;
  } | null;
}

export interface RunList {
  runs: RunRow[];
  matching: number;
  total: number;
  choices: { projects: string[]; tags: string[]; headline_key: string | null };
  best: ("min" | "max" | null)[];
  not_understood: string[];
}

export interface ColumnChoices {
  config_keys: string[];
  metric_keys: string[];
  left_out: number;
}

export interface Frame {
  file: string;
  line: number;
  function: string;
}

export interface Finding {
  kind: string;
  cause: string | null;
  ranks: number[];
  hosts: string[];
  phase: string | null;
  since_step: number | null;
  attempt: number | null;
  is_over: boolean;
  shares: { rank: number; host: string; lost_seconds: number }[];
  slowdown: number;
  lost_seconds: number;
  lost_gpu_hours: number | null;
  summary: string;
  evidence: string[];
  advice: string;
  frames: (Frame & { rank: number })[];
  log_lines: { rank: number; time: number; stream: string; text: string }[];
}

export interface Attempt {
  attempt: number;
  status: Status;
  started_at: number;
  ended_at: number | null;
  world_size: number;
  first_step: number | null;
  last_step: number | null;
  cause_rank: number | null;
  exception: string | null;
}

export interface Goodput {
  percent: number | null;
  seconds: Record<string, number>;
  other_seconds: Record<string, number>;
}

export interface Run {
  project: string;
  name: string;
  status: Status;
  started_at: number;
  ended_at: number | null;
  world_size: number;
  attempts: number;
  dropped: number;
  tags: string[];
  group: string | null;
  note: string | null;
  step: number | null;
  fraction_done: number | null;
  config: Fields;
  facts: Fields;
  metadata: Fields;
  lifecycle: Attempt[];
  verdict: string;
  slowdown: number;
  findings: Finding[];
  hidden_findings?: number;
  goodput: Goodput;
  notes: string[];
}

export interface Pulse {
  version: string;
  silent_seconds: number | null;
}

export interface Keys {
  keys: string[];
  definitions: Record<string, { unit?: string; description?: string } | undefined>;
  headline_key: string | null;
}

/** A rank, or a host's name. */
export type Owner = number | string | null;

export interface Chart {
  x: number[];
  x_last: number[];
  min: (number | null)[];
  max: (number | null)[];
  mean: (number | null)[];
  min_of: Owner[];
  max_of: Owner[];
  not_finite: number[];
  not_finite_of: Owner[];
  positive_infinities: number[];
  negative_infinities: number[];
  min_at: (number | null)[];
  max_at: (number | null)[];
  not_finite_at: (number | null)[];
  width: number;
  axis: "step" | "time";
  sources: number;
  started_at: number;
  restarts: { attempt: number; x: number }[];
}

export interface RankPlace {
  rank: number;
  host: string;
  stage: string;
}

export interface HeatRank extends RankPlace {
  coordinates: Fields;
  earlier_hosts: [lastStep: number, host: string][];
}

export interface HeatMap {
  ranks: HeatRank[];
  columns: [number, number][];
  phases: { name: string; is_wait: boolean }[];
  percent: (number | null)[][];
}

export interface CellDetail extends RankPlace {
  peers: number;
  phases: { name: string; is_wait: boolean; seconds: number | null; peers: number | null }[];
  hardware: { key: string; value: number; peers: number | null }[];
}

export interface RunEvent {
  /** The program gave its own event a name that stepwatch uses. */
  by_user: boolean;
  time: number;
  rank: number | null;
  step: number | null;
  name: string;
  host: string;
  attempt: number;
  data: Fields;
}

export interface Events {
  events: RunEvent[];
  total: number;
}

export interface Waits {
  first_step: number | null;
  last_step: number | null;
  groups: { group: string; members: string; awaited_rank: number; seconds: number }[];
  groups_left_out: number;
}

export interface ExceptionGroup {
  ranks: number[];
  count: number;
  is_first_cause: boolean;
  rank: number;
  host: string;
  step: number | null;
  time: number;
  type: string;
  message: string;
  traceback: string;
  frames: Frame[];
}

export interface StackGroup {
  ranks: number[];
  hosts: string[];
  step: number | null;
  time: number;
  is_current: boolean;
  frames: Frame[];
  stack: Frame[];
  workers: Frame[][];
}

export interface AttemptErrors {
  attempt: number;
  cause_rank: number | null;
  exceptions: ExceptionGroup[];
  exceptions_left_out: number;
  stacks: StackGroup[];
  stacks_left_out: number;
}

export interface RunErrors {
  attempts: AttemptErrors[];
  attempts_left_out: number;
}

export interface TableVersion {
  label: string;
  attempt: number;
  time: number;
  is_superseded: boolean;
}

export interface LoggedTable {
  versions: TableVersion[];
  versions_left_out: number;
  version: TableVersion | null;
  data: { columns: unknown[]; rows: unknown[]; omitted_rows?: number } | null;
}

export interface Output {
  lines: {
    ranks: string;
    attempt: number;
    step: number | null;
    time: number;
    stream: string;
    text: string;
  }[];
  has_earlier: boolean;
  has_later: boolean;
  is_cut_short: boolean;
}

export interface Comparison {
  phases: { name: string; seconds: number[] }[];
  speed: {
    step_seconds: number | null;
    slower_percent: number | null;
    is_beyond_noise: boolean;
    phase: string | null;
  }[];
}
