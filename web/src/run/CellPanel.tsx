import { useRef } from "preact/hooks";
import { type LiveRun, useAbout } from "../data/liveRun";
import { change, useLocation } from "../data/location";
import { Key } from "../data/schema";
import type { CellDetail } from "../data/types";
import { counted, duration, reading } from "../ui/format";
import { useScrollTo } from "../ui/hooks";
import { Meter } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";
import { stepsText } from "./HeatCanvas";
import { linkInRun } from "./links";

const TELLING =
  /^system\/(gpu_(?!ecc|memory_total|power_limit)|process_(?!children)|job_(memory|cpu_throttled)_percent|cpu_percentage|infiniband_errors)/;

function Phases({ phases, peers: peerCount }: CellDetail) {
  const longest = Math.max(...phases.flatMap(({ seconds, peers }) => [seconds ?? 0, peers ?? 0]));
  return (
    <table aria-label="Phases">
      <thead>
        <tr>
          <th>Phase</th>
          <td />
          <th class="number">This rank</th>
          <th class="number">{peerCount ? "Peers" : "Expected"}</th>
        </tr>
      </thead>
      <tbody>
        {phases
          .filter(({ seconds, peers }) => seconds || peers)
          .map(({ name, is_wait, seconds, peers }, index) => {
            const isSlow =
              !is_wait &&
              peers !== null &&
              (seconds ?? 0) - peers > Math.max(0.1 * peers, 0.03 * longest);
            return (
              <tr key={index}>
                <td>
                  {name} {is_wait && <span class="tag">wait</span>}
                </td>
                <td class="pair">
                  <Meter
                    fraction={(seconds ?? 0) / longest}
                    colour={isSlow ? "heat-hot" : "accent"}
                  />
                  <Meter fraction={(peers ?? 0) / longest} colour="faint" />
                </td>
                <td class={`number ${isSlow ? "bad" : ""}`}>{duration(seconds ?? 0)}</td>
                <td class="number muted">{peers === null ? "–" : duration(peers)}</td>
              </tr>
            );
          })}
      </tbody>
    </table>
  );
}

function Hardware({ hardware }: CellDetail) {
  const shown = hardware.filter(({ key }) => TELLING.test(key));
  if (shown.length === 0)
    return <Empty title="No hardware readings">None was taken by these steps.</Empty>;
  return (
    <table aria-label="Hardware">
      <thead>
        <tr>
          <th>Hardware</th>
          <th class="number">This rank</th>
          <th class="number">Peers</th>
        </tr>
      </thead>
      <tbody>
        {shown.map(({ key, value, peers }) => (
          <tr key={key}>
            <td>{key.slice(Key.HARDWARE_PREFIX.length)}</td>
            <td class="number">{reading(key, value)}</td>
            <td class="number muted">{peers === null ? "–" : reading(key, peers)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function CellPanel({
  run,
  rank,
  steps,
}: {
  run: LiveRun;
  rank: number;
  steps: [number, number];
}) {
  const cell = useAbout<CellDetail>(run, "cell", { rank, from: steps[0], to: steps[1] });
  const detail = cell.isLoading ? undefined : cell.data;
  const panel = useRef<HTMLElement>(null);
  const isWanted = useLocation().parameters.get("show") !== "heat";
  useScrollTo(panel, isWanted ? `${rank} ${cell.data !== undefined}` : null, "nearest");
  return (
    <section ref={panel} class="cell" aria-label="Chosen cell" aria-busy={cell.isLoading}>
      <header>
        <h3>
          Rank {rank}, {stepsText(steps)}{" "}
          {detail && (
            <span class="muted">
              {detail.host && `on ${detail.host}, `}
              {detail.peers
                ? `beside the median of ${counted(detail.peers, "peer")}`
                : "beside its own early steps, as it has no peers"}
            </span>
          )}
        </h3>
        <div class="tools">
          <a class="button" href={linkInRun(run, { tab: "logs", ranks: rank, step: steps[0] })}>
            Its output
          </a>
          {steps[0] < steps[1] && (
            <button
              type="button"
              onClick={() =>
                change({ first: 2 * steps[0] - steps[1], last: 2 * steps[1] - steps[0] }, true)
              }
            >
              Zoom in here
            </button>
          )}
          <button
            type="button"
            onClick={() => change({ rank: null, step: null, since: null, show: null })}
          >
            Close
          </button>
        </div>
      </header>
      <Loaded of={cell} isStrict>
        {(shown) => (
          <div class="columns">
            <Phases {...shown} />
            <Hardware {...shown} />
          </div>
        )}
      </Loaded>
    </section>
  );
}
