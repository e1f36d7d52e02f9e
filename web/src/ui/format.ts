import { Key } from "../data/schema";
import type { Fields, Owner } from "../data/types";

export function number(value: number, digits = 4): string {
  const size = Math.abs(value);
  if (!Number.isFinite(value)) return String(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e16)) {
    return value.toExponential(digits - 1).replace(/\.?0+e/, "e");
  }
  const precision =
    size >= 10 ** (digits - 1)
      ? { maximumFractionDigits: 0 }
      : { maximumSignificantDigits: digits };
  return value.toLocaleString("en-US", precision);
}

/** A logged value. It gets more digits rather than pass for a whole number that it is not. */
export function logged(value: number, digits = 6): string {
  if (Math.abs(value) >= 10 ** (digits - 1)) return number(value, digits);
  let shown = digits;
  while (
    shown < 17 &&
    !Number.isInteger(value) &&
    Number.isInteger(Number(value.toPrecision(shown)))
  )
    shown++;
  return number(value, shown);
}

export function compact(value: number, digits = 4): string {
  const size = Math.abs(value);
  if (size < 1e4 || digits > 9) return number(value, digits);
  if (size >= 1e15) return value.toExponential(digits - 1).replace(/\.?0+e/, "e");
  return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: digits });
}

export function bytes(value: number, digits = 3): string {
  const power = Math.min(Math.max(Math.floor(Math.log2(Math.abs(value)) / 10), 0), 4);
  return `${number(value / 1024 ** power, digits)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds: number): string {
  if (seconds < 0) return `−${duration(-seconds)}`;
  if (seconds === 0) return "0 s";
  if (seconds < 0.001) return `${number(seconds * 1e6, 3)} µs`;
  if (seconds < 1) return `${number(seconds * 1000, 3)} ms`;
  if (seconds < 59.5) return `${number(seconds, 3)} s`;
  const pair = (small: number, per: number, names: string[]) =>
    `${Math.floor(small / per)} ${names[0]}${small % per ? ` ${small % per} ${names[1]}` : ""}`;
  if (seconds < 3599.5) return pair(Math.round(seconds), 60, ["min", "s"]);
  if (seconds < 2 * 86400) return pair(Math.round(seconds / 60), 60, ["h", "min"]);
  return pair(Math.round(seconds / 3600), 24, ["d", "h"]);
}

/** For ticks that `duration` cannot tell apart. */
export function clock(seconds: number, decimals: number): string {
  const size = Number(Math.abs(seconds).toFixed(decimals));
  const minutes = String(Math.floor(size / 60) % 60).padStart(2, "0");
  const rest = (size % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${seconds < 0 ? "−" : ""}${Math.floor(size / 3600)}:${minutes}:${rest}`;
}

export function moment(unixSeconds: number, withSeconds = false): string {
  const timeStyle = withSeconds ? "medium" : "short";
  return new Date(unixSeconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle });
}

export function ago(unixSeconds: number): string {
  const seconds = Date.now() / 1000 - unixSeconds;
  if (seconds < 0 || seconds > 7 * 86400) {
    return new Date(unixSeconds * 1000).toLocaleDateString(undefined, { dateStyle: "medium" });
  }
  return seconds < 60 ? "just now" : `${duration(seconds).split(" ", 2).join(" ")} ago`;
}

/** In the unit that the key's name implies. */
export function reading(key: string, value: number, digits = 4): string {
  if (key.startsWith(Key.PHASE_PREFIX)) return duration(value);
  if (!key.startsWith(Key.HARDWARE_PREFIX)) return logged(value, digits);
  if (key.includes("percent")) return `${number(value, digits - 1)}%`;
  if (/bytes|(cpu|disk)_memory/.test(key))
    return bytes(value, digits - 1) + (key.endsWith("_per_s") ? "/s" : "");
  const unit = /_(C|W|MHz)$/.exec(key)?.[1];
  return unit ? `${number(value, digits)} ${unit === "C" ? "°C" : unit}` : compact(value, digits);
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function owner(of: Owner | undefined): string {
  return typeof of === "number" ? `rank ${of}` : (of ?? "");
}

/** "rank 3", or "ranks 0-3, 8". */
export function rankList(ranks: number[]): string {
  const MOST_RANGES = 6;
  const ranges: [number, number][] = [];
  for (const rank of ranks) {
    const last = ranges.at(-1);
    if (last?.[1] === rank - 1) last[1] = rank;
    else ranges.push([rank, rank]);
  }
  if (ranges.length > MOST_RANGES) return counted(ranks.length, "rank");
  const text = ranges
    .map(([first, last]) => (first === last ? first : `${first}-${last}`))
    .join(", ");
  return `${ranks.length === 1 ? "rank" : "ranks"} ${text}`;
}

/** The same for the server's short form, in which "8-14/2" is every second one. */
export function memberList(members: string): string {
  return rankList(
    members.split(",").flatMap((part) => {
      const [first = 0, last = first, stride = 1] = part.split(/[-/]/).map(Number);
      return Array.from(
        { length: (last - first) / stride + 1 },
        (_, index) => first + index * stride,
      );
    }),
  );
}

/** Puts "layer2" before "layer10". */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

export function words(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

/** Any JSON value, with all its digits. */
export function exact(value: unknown): string {
  if (typeof value !== "object" || value === null) return String(value);
  const quoted = (item: unknown) => (typeof item === "string" ? JSON.stringify(item) : exact(item));
  if (Array.isArray(value)) return `[${value.map(quoted).join(", ")}]`;
  return `{${Object.entries(value)
    .map(([key, item]) => `${key}: ${quoted(item)}`)
    .join(", ")}}`;
}

/** Text that could be taken for another type of value, or for other text, is put in quotes. */
export function typed(value: unknown): string {
  const couldMislead =
    typeof value === "string" &&
    (/^(true|false|null|)$|^[[{"]|^\s|\s$/.test(value) || !Number.isNaN(Number(value)));
  return couldMislead && !/^-?Infinity$/.test(value) ? JSON.stringify(value) : exact(value);
}

export function flattened(fields: Fields, prefix = ""): [string, string][] {
  return Object.entries(fields).flatMap(([key, value]): [string, string][] => {
    const isNested =
      typeof value === "object" && value && !Array.isArray(value) && Object.keys(value).length > 0;
    return isNested
      ? flattened(value as Fields, `${prefix}${key}/`)
      : [[prefix + key, typed(value)]];
  });
}
