import { type LiveRun, useAbout } from "../data/liveRun";
import type { Frame } from "../data/types";

type Files = Record<string, Record<string, string> | undefined>;

interface Props {
  live: LiveRun;
  rank: number;
  attempt: number | null;
  frames: Frame[];
}

/** Innermost first, each with its line of code if the rank's agent has saved that. */
export function Frames({ live, rank, attempt, frames }: Props) {
  const files = useAbout<{ files: Files }>(live, "source", { rank, attempt: attempt ?? undefined })
    .data?.files;
  return (
    <ol class="frames" aria-label={`Frames of rank ${rank}`}>
      {frames.map((frame, index) => {
        const name = frame.file.slice(frame.file.lastIndexOf("/") + 1);
        const source = files?.[frame.file]?.[frame.line];
        return (
          <li key={index}>
            <strong>
              {name}:{frame.line}
            </strong>{" "}
            in <code>{frame.function}</code>{" "}
            <span class="muted">{frame.file.slice(0, -name.length)}</span>
            {source && <pre>{source}</pre>}
          </li>
        );
      })}
    </ol>
  );
}

export const framesText = (frames: Frame[]) =>
  frames.map((frame) => `${frame.file}:${frame.line} in ${frame.function}`).join("\n");
