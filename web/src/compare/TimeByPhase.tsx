import type { LiveRun } from "../data/liveRun";
import type { Comparison } from "../data/types";
import { useData } from "../data/useData";
import { duration } from "../ui/format";
import { Card, Meter, Scrolls } from "../ui/parts";
import { Loaded } from "../ui/states";

function change({ slower_percent, is_beyond_noise, phase }: Comparison["speed"][number]): string {
  if (slower_percent === null) return "–";
  if (!is_beyond_noise) return "within the noise";
  return `${Math.abs(slower_percent).toFixed(1)}% ${slower_percent > 0 ? "slower" : "faster"}${phase ? `, most in ${phase}` : ""}`;
}

function PhaseTable({ phases, speed, labels }: Comparison & { labels: string[] }) {
  const longest = Math.max(...speed.map(({ step_seconds }) => step_seconds ?? 0));
  const rows = [
    { name: "A whole step", seconds: speed.map(({ step_seconds }) => step_seconds ?? 0) },
    ...phases,
  ];
  return (
    <Scrolls label="Time by phase, as a table">
      <table>
        <thead>
          <tr>
            <th>Phase</th>
            {labels.map((label) => (
              <th key={label}>{label}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(({ name, seconds }, row) => (
            <tr key={row}>
              <td>{name}</td>
              {seconds.map((time, index) => (
                <td key={index} class="unbroken">
                  {speed[index]?.step_seconds === null ? "–" : duration(time)}
                  <Meter fraction={time / longest} />
                </td>
              ))}
            </tr>
          ))}
          <tr>
            <td>Against the first</td>
            {speed.map((one, index) => (
              <td key={index}>{index > 0 && change(one)}</td>
            ))}
          </tr>
        </tbody>
      </table>
    </Scrolls>
  );
}

export function TimeByPhase({ live, labels }: { live: LiveRun[]; labels: string[] }) {
  const runs = live.map(({ project, run }) => `${project}/${run}`);
  const loaded = useData<Comparison>({ route: "compare", body: { runs } }, { everyMs: 15_000 });
  if (loaded.data?.phases.length === 0) return null;
  return (
    <Card title="Time by phase" hint="In a mean step, over each run's latest steps.">
      <Loaded of={loaded} isStrict>
        {(comparison) => <PhaseTable {...comparison} labels={labels} />}
      </Loaded>
    </Card>
  );
}
