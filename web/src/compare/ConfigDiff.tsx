import { useLocation } from "../data/location";
import type { Run } from "../data/types";
import { Toggle } from "../ui/controls";
import { DataTable } from "../ui/DataTable";
import { flattened, naturally } from "../ui/format";
import { Card } from "../ui/parts";
import { Empty } from "../ui/states";

export function ConfigDiff({ runs, labels }: { runs: Run[]; labels: string[] }) {
  const showsAll = useLocation().parameters.has("same");
  const configs = runs.map(
    (run) =>
      new Map([
        ...flattened(run.config),
        ...flattened({ ...run.facts, world_size: run.world_size }, "facts/"),
      ]),
  );
  const isFact = (key: string) => Number(key.startsWith("facts/"));
  const rows = [...new Set(configs.flatMap((config) => [...config.keys()]))]
    .sort((a, b) => isFact(a) - isFact(b) || naturally(a, b))
    .map((key) => [key, ...configs.map((config) => config.get(key) ?? null)])
    .filter(([, ...values]) => showsAll || new Set(values).size > 1);
  return (
    <Card
      title="Config and facts"
      hint={showsAll ? undefined : "What differs."}
      tools={<Toggle name="same" label="Also what is equal" />}
    >
      {rows.length ? (
        <DataTable columns={["Key", ...labels]} rows={rows} />
      ) : (
        <Empty title="Nothing differs" />
      )}
    </Card>
  );
}
