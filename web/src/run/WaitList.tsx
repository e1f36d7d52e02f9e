import { type LiveRun, useAbout } from "../data/liveRun";
import { change } from "../data/location";
import type { Waits } from "../data/types";
import { counted, duration, memberList } from "../ui/format";
import { stepsText } from "./HeatCanvas";

/** Which group waits for whom, in the steps up to `to`. */
export function WaitList({ run, to }: { run: LiveRun; to?: number }) {
  const waits = useAbout<Waits>(run, "waits", { to }).data;
  if (!waits?.groups.length) return null;
  return (
    <section class="cell" aria-label="Who waits for whom">
      <h3>
        Who waits for whom{" "}
        <span class="muted">in {stepsText([waits.first_step ?? 0, waits.last_step ?? 0])}</span>
      </h3>
      <ul class="waits">
        {waits.groups.map(({ group, members, awaited_rank, seconds }) => (
          <li key={`${group} ${members}`}>
            The <strong>{group}</strong> group of {memberList(members)} waits {duration(seconds)} a
            step for{" "}
            <button
              type="button"
              class="plain goes"
              onClick={() => change({ rank: awaited_rank, step: waits.last_step, show: null })}
            >
              its rank {awaited_rank}
            </button>
          </li>
        ))}
        {waits.groups_left_out > 0 && (
          <li class="muted">
            Shorter waits in {counted(waits.groups_left_out, "more group")} are left out.
          </li>
        )}
      </ul>
    </section>
  );
}
