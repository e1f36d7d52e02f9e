// What can be done with a run as a whole: saving its report, and editing its labels.
import { useState } from "preact/hooks";
import { type ApiError, ask } from "../data/api";
import { about } from "../data/liveRun";
import type { Run, RunId } from "../data/types";
import { download } from "../ui/download";
import { linkInRun } from "./links";

/** Runs one thing at a time, and keeps the message if that fails. */
function useAction() {
  const [{ isBusy, failure }, setState] = useState<{ isBusy?: boolean; failure?: string }>({});
  const act = (work: () => Promise<void>) => {
    setState({ isBusy: true });
    work().then(
      () => setState({}),
      (error: ApiError) => setState({ failure: error.message }),
    );
  };
  return {
    isBusy,
    act,
    problem: failure && (
      <p class="problem" role="alert">
        {failure}
      </p>
    ),
  };
}

export function ReportButton({ id }: { id: RunId }) {
  const { isBusy, act, problem } = useAction();
  const save = async () =>
    download(
      [(await ask<{ html: string }>(about(id, "report"))).html],
      "text/html",
      `${id.run}.html`,
    );
  return (
    <>
      <button type="button" disabled={isBusy} onClick={() => act(save)}>
        Download report
      </button>
      {problem}
    </>
  );
}

function editOf(form: FormData, run: Run) {
  const text = (name: string) => String(form.get(name)).trim();
  const ifChanged = (name: string, old: string | null) =>
    text(name) === (old ?? "").trim() ? undefined : text(name);
  // A tag may hold a comma, so the list is taken apart only if it was touched.
  const tags =
    ifChanged("tags", run.tags.join(", "))
      ?.split(",")
      .map((tag) => tag.trim())
      .filter(Boolean) ?? run.tags;
  return {
    name: ifChanged("name", run.name),
    group: ifChanged("group", run.group),
    note: ifChanged("note", run.note),
    tags: tags.filter((tag) => !run.tags.includes(tag)),
    removed_tags: run.tags.filter((tag) => !tags.includes(tag)),
  };
}

export function EditForm({ id, run, onDone }: { id: RunId; run: Run; onDone: () => void }) {
  const { isBusy, act, problem } = useAction();
  const [before] = useState(run);
  const save = async (form: FormData) => {
    const edit = editOf(form, before);
    if (
      Object.values(edit).some((value) =>
        Array.isArray(value) ? value.length : value !== undefined,
      )
    ) {
      const { run: fullName } = await ask<{ run: string }>({ ...about(id, "edit"), body: edit });
      if (edit.name)
        location.replace(linkInRun({ ...id, run: fullName.slice(id.project.length + 1) }, {}));
    }
    onDone();
  };
  return (
    <form
      class="card stack"
      aria-label="Edit the run"
      onSubmit={(event) => {
        event.preventDefault();
        const form = new FormData(event.currentTarget);
        act(() => save(form));
      }}
    >
      <div class="fields">
        <label class="field">
          Name
          <input name="name" required defaultValue={before.name} />
        </label>
        <label class="field">
          Tags, with commas between them
          <input name="tags" defaultValue={before.tags.join(", ")} />
        </label>
        <label class="field">
          Group
          <input name="group" defaultValue={before.group ?? ""} />
        </label>
      </div>
      <label class="field">
        Note
        <textarea name="note" rows={3} defaultValue={before.note ?? ""} />
      </label>
      {problem}
      <div class="toolbar">
        <button type="submit" class="primary" disabled={isBusy}>
          Save
        </button>
        <button type="button" onClick={onDone}>
          Cancel
        </button>
      </div>
    </form>
  );
}
