import { useLocation } from "../data/location";
import type { Fields, Run } from "../data/types";
import { Search } from "../ui/controls";
import { DataTable } from "../ui/DataTable";
import { flattened, moment, naturally } from "../ui/format";
import { Card } from "../ui/parts";
import { Empty } from "../ui/states";

const LIFECYCLE_TIME =
  /^(model_initialized|train_(started|finished)|checkpoint_(resumed|uploaded))_time$/;

function FieldsCard({ title, fields, advice }: { title: string; fields: Fields; advice: string }) {
  const filter = useLocation().parameters.get("filter")?.toLowerCase() ?? "";
  const rows = flattened(fields)
    .map(([key, text]) => [
      key,
      LIFECYCLE_TIME.test(key) && Number(text) ? moment(Number(text), true) : text,
    ])
    .sort(([a = ""], [b = ""]) => naturally(a, b))
    .filter((row) => row.join(" ").toLowerCase().includes(filter));
  return (
    <Card title={title}>
      {rows.length ? (
        <DataTable columns={["Key", "Value"]} rows={rows} />
      ) : (
        <Empty title={filter ? "Nothing matches" : "None recorded"}>{!filter && advice}</Empty>
      )}
    </Card>
  );
}

export function Config({ run }: { run: Run }) {
  return (
    <>
      <div class="toolbar">
        <Search name="filter" label="Filter keys and values" />
      </div>
      <div class="columns">
        <div class="stack">
          <FieldsCard title="Config" fields={run.config} advice="Pass config= to stepwatch.init." />
          <FieldsCard title="Metadata" fields={run.metadata} advice="Call run.log_metadata." />
        </div>
        <FieldsCard title="Facts" fields={run.facts} advice="The framework adapters record them." />
      </div>
    </>
  );
}
