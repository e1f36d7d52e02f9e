import type { Finding, Run } from "../data/types";
import { duration, number, words } from "../ui/format";

function Cost({ finding }: { finding: Finding }) {
  if (finding.lost_seconds <= 0) return null;
  return (
    <dl class="figures">
      <div>
        <dt>Time lost</dt>
        <dd>{duration(finding.lost_seconds)}</dd>
      </div>
      <div>
        <dt>GPU-hours</dt>
        <dd>{number(finding.lost_gpu_hours, 2)}</dd>
      </div>
      {finding.slowdown >= 1.005 && (
        <div>
          <dt>Slowdown</dt>
          <dd>{finding.slowdown.toFixed(2)}×</dd>
        </div>
      )}
    </dl>
  );
}

function FindingCard({ finding, isFirst }: { finding: Finding; isFirst: boolean }) {
  const hosts =
    finding.hosts.length > 3 ? `${finding.hosts.length} hosts` : finding.hosts.join(", ");
  return (
    <article
      class={`card verdict ${["crash", "hang", "divergence"].includes(finding.kind) ? "grave" : "costly"}`}
    >
      <div>
        <p class="kind">
          {words(finding.kind)} {hosts && <span class="muted">on {hosts}</span>}
        </p>
        <h2>{finding.summary}</h2>
        <details open={isFirst}>
          <summary>Evidence and advice</summary>
          <ul>
            {finding.evidence.map((line) => (
              <li key={line}>{line}</li>
            ))}
          </ul>
          <p class="advice">
            {finding.advice
              .replace("the `events` view under the name 'stack'", "the Errors tab")
              .replaceAll("`", "")}
          </p>
        </details>
      </div>
      <Cost finding={finding} />
    </article>
  );
}

export function Verdict({ run }: { run: Run }) {
  return (
    <section aria-label="Verdict" class="stack">
      {run.findings.length === 0 && (
        <article class={`card verdict ${run.compared_ranks ? "healthy" : ""}`}>
          <div>
            <p class="kind">No findings</p>
            <h2>
              {run.compared_ranks
                ? "No rank is at fault."
                : "Nothing is seen to be wrong, but ranks could not be compared."}
            </h2>
          </div>
        </article>
      )}
      {run.findings.map((finding, index) => (
        <FindingCard
          key={`${finding.kind} ${finding.ranks} ${index}`}
          finding={finding}
          isFirst={index === 0}
        />
      ))}
      {run.notes.map((note) => (
        <p key={note} class="note">
          {note.replaceAll("`", "")}
        </p>
      ))}
    </section>
  );
}
