import { useLayoutEffect, useRef } from "preact/hooks";
import { about, type LiveRun } from "../data/liveRun";
import { change, numberIn, useLocation } from "../data/location";
import type { Output, Run } from "../data/types";
import { useData } from "../data/useData";
import { Search, Toggle } from "../ui/controls";
import { memberList, moment } from "../ui/format";
import { Empty, Loaded } from "../ui/states";
import { AttemptChoice } from "./AttemptChoice";

const PAGE_LINES = 500;
const MOST_LINES = 8000;
// Colours and other commands to a terminal.
// biome-ignore lint/suspicious/noControlCharactersInRegex: they begin with an escape
const TERMINAL_CODES = /\x1b\[[\d;?]*[A-Za-z]/g;

function Lines({
  output,
  step,
  isFollowing,
}: {
  output: Output;
  step?: number;
  isFollowing: boolean;
}) {
  const box = useRef<HTMLDivElement>(null);
  const marked =
    step === undefined ? -1 : output.lines.findIndex((line) => (line.step ?? -Infinity) >= step);
  const last = output.lines.at(-1);
  useLayoutEffect(() => {
    const row = box.current?.querySelector<HTMLElement>(".marked");
    box.current?.scrollTo({
      top: row ? row.offsetTop - box.current.clientHeight / 2 : box.current.scrollHeight,
    });
  }, [step, isFollowing && last?.time]);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard scrolls it
    <div ref={box} class="card output" role="log" aria-live="off" aria-label="Output" tabIndex={0}>
      {output.lines.map((line, index) => (
        <div key={index} class={`${line.stream} ${index === marked ? "marked" : ""}`}>
          <span
            class="muted"
            title={`${moment(line.time, true)}, attempt ${line.attempt}, ${line.stream}`}
          >
            {new Date(line.time * 1000).toLocaleTimeString("en-GB")}
            {line.step !== null && ` step ${line.step}`}
          </span>
          <span class="muted">{memberList(line.ranks)}</span>
          <code>{line.text.replace(TERMINAL_CODES, "")}</code>
        </div>
      ))}
    </div>
  );
}

export function Logs({ live, run }: { live: LiveRun; run: Run }) {
  const { parameters } = useLocation();
  const step = numberIn(parameters, "step");
  const limit = numberIn(parameters, "lines") ?? PAGE_LINES;
  const isFollowing = !parameters.has("paused") && step === undefined;
  const filters = {
    search: parameters.get("search") ?? undefined,
    ranks: parameters.get("ranks") ?? undefined,
    attempt: numberIn(parameters, "attempt"),
  };
  const question = about(live, "output", {
    ...filters,
    step,
    limit,
    fold: Number(!parameters.has("unfolded")),
  });
  const loaded = useData<Output>(question, { version: isFollowing ? live.version : undefined });
  const isFiltered = Object.values(filters).some((value) => value !== undefined);
  return (
    <>
      <div class="toolbar">
        <Search name="search" label="Search the output" />
        <Search name="ranks" label="Ranks: 0-3, 8" isShort />
        <Search name="step" label="Around step" isShort />
        <AttemptChoice run={run} />
        <Toggle name="unfolded" label="Unfold shared lines" />
        <button
          type="button"
          aria-pressed={isFollowing}
          onClick={() => change(isFollowing ? { paused: 1 } : { paused: null, step: null })}
        >
          Follow
        </button>
        {(loaded.data?.has_earlier || loaded.data?.has_later) &&
          (limit < MOST_LINES ? (
            <button
              type="button"
              class="push"
              onClick={() => change({ lines: 4 * limit, paused: 1 })}
            >
              Show more lines
            </button>
          ) : (
            <span class="muted push">There are more. Search, or give a step.</span>
          ))}
      </div>
      <Loaded of={loaded}>
        {(output) => (
          <>
            {output.is_cut_short && (
              <p class="note">
                The search ran out of time, so lines may be missing. Choose fewer ranks.
              </p>
            )}
            {output.lines.length > 0 ? (
              <Lines
                output={output}
                step={loaded.isLoading ? undefined : step}
                isFollowing={isFollowing}
              />
            ) : isFiltered ? (
              <Empty title="No line matches">Clear the search, the ranks or the attempt.</Empty>
            ) : (
              <Empty title="No output was recorded">
                It is kept under <code>stepwatch run</code>, or with <code>init(logs=True)</code>.
              </Empty>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
