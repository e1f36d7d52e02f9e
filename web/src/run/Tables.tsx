import { type LiveRun, useAbout } from "../data/liveRun";
import { useLocation } from "../data/location";
import type { LoggedTable } from "../data/types";
import { Search, Select } from "../ui/controls";
import { DataTable } from "../ui/DataTable";
import { counted, exact, naturally } from "../ui/format";
import { Card } from "../ui/parts";
import { Empty, Loaded } from "../ui/states";

const MOST_TABLES = 20;

function Contents({ table: { version, data }, asked }: { table: LoggedTable; asked?: string }) {
  if (!version || !data)
    return <Empty title={`There is no version "${asked}"`}>Choose another.</Empty>;
  return (
    <>
      <p class="muted small">
        Logged at {version.label}.{" "}
        {data.omitted_rows ? `${counted(data.omitted_rows, "row")} did not fit.` : ""}
      </p>
      {version.is_superseded && (
        <p class="note">
          Superseded: it is from attempt {version.attempt}, and a later one resumed from before its
          step.
        </p>
      )}
      <DataTable columns={data.columns.map(exact)} rows={data.rows.map((row) => [row].flat())} />
    </>
  );
}

function TableCard({ live, name }: { live: LiveRun; name: string }) {
  const parameter = `table:${name}`;
  const version = useLocation().parameters.get(parameter) ?? undefined;
  const loaded = useAbout<LoggedTable>(live, "table", { name, version });
  const { versions = [], versions_left_out = 0 } = loaded.data ?? {};
  const superseded = new Set(versions.filter((one) => one.is_superseded).map((one) => one.label));
  const tools = (
    <>
      {versions_left_out > 0 && (
        <Search name={parameter} label={`Or an earlier one, such as "step 10"`} />
      )}
      {(versions.length > 1 || version) && (
        <Select
          name={parameter}
          label={`Version of ${name}`}
          none="Latest"
          options={versions.map((one) => one.label).reverse()}
          textOf={(label) => (superseded.has(label) ? `${label}, superseded` : label)}
        />
      )}
    </>
  );
  return (
    <Card title={name} tools={tools}>
      <Loaded of={loaded} isStrict>
        {(table) => <Contents table={table} asked={version} />}
      </Loaded>
    </Card>
  );
}

export function Tables({ live }: { live: LiveRun }) {
  const filter = useLocation().parameters.get("filter")?.toLowerCase() ?? "";
  return (
    <Loaded of={useAbout<{ names: string[] }>(live, "tables")}>
      {({ names }) => {
        if (names.length === 0) {
          return (
            <Empty title="No tables">
              Log one with <code>run.log_table("eval/outputs", columns, rows)</code>.
            </Empty>
          );
        }
        const matching = names
          .filter((name) => name.toLowerCase().includes(filter))
          .sort(naturally);
        return (
          <>
            <div class="toolbar">
              <Search name="filter" label="Filter tables" />
              <span class="muted">
                {matching.length > MOST_TABLES && `The first ${MOST_TABLES} of `}
                {counted(matching.length, "table")}
              </span>
            </div>
            {matching.slice(0, MOST_TABLES).map((name) => (
              <TableCard key={name} live={live} name={name} />
            ))}
          </>
        );
      }}
    </Loaded>
  );
}
