import { useState } from "preact/hooks";
import { change } from "../data/location";
import type { ColumnChoices } from "../data/types";
import { useData } from "../data/useData";
import { naturally, number } from "../ui/format";

const MOST_COLUMNS = 20;

/** `version` changes when there may be new keys. */
export function ColumnChooser({
  columns,
  project,
  version,
}: {
  columns: string[];
  project?: string;
  version: string;
}) {
  const [typed, setTyped] = useState<string>();
  const [looks, setLooks] = useState(0);
  const question = { route: "columns", parameters: { project, q: typed, wait: 1 } };
  const {
    config_keys = [],
    metric_keys = [],
    left_out = 0,
  } = useData<ColumnChoices>(question, { version: `${version} ${looks}` }).data ?? {};
  const groups = [
    ["Last value", "last", metric_keys],
    ["Best value", "best", metric_keys],
    ["Config", "config", [...config_keys].sort(naturally)],
  ] as const;
  const isFull = columns.length >= MOST_COLUMNS;
  return (
    <>
      {(left_out > 0 || typed !== undefined) && (
        <input
          type="text"
          class="search short"
          aria-label="Find a key for a column"
          placeholder="Find a key"
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
      )}
      <select
        aria-label="Add a column"
        value=""
        disabled={isFull}
        onFocus={() => setLooks(looks + 1)}
        onChange={(event) =>
          change({ column: [...new Set([...columns, event.currentTarget.value])] })
        }
      >
        <option value="">{isFull ? `${MOST_COLUMNS} columns at most` : "Add a column"}</option>
        {left_out > 0 && (
          <option disabled>{number(left_out)} more keys are left out: use "Find a key"</option>
        )}
        {groups.map(([label, kind, keys]) => (
          <optgroup key={kind} label={label}>
            {keys.map((key) => (
              <option key={key} value={`${kind}:${key}`}>
                {kind === "config" ? key : `${kind} ${key}`}
              </option>
            ))}
          </optgroup>
        ))}
      </select>
    </>
  );
}

export const withinLimit = (columns: string[]) => columns.slice(0, MOST_COLUMNS);
