// What stands in for content that is absent, on its way, or out of reach.
import type { ComponentChildren } from "preact";
import type { ApiError } from "../data/api";
import type { Data } from "../data/useData";

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <div>{children}</div>
    </div>
  );
}

export function Problem({ error }: { error: ApiError }) {
  const isRetried = error.status === 0 || error.status >= 500;
  return (
    <p class="problem" role="alert">
      {error.message.replaceAll("`", "")} {isRetried && <span class="muted">Trying again…</span>}
    </p>
  );
}

export function Loading() {
  return (
    <p class="loading" role="status">
      Loading…
    </p>
  );
}

/** Earlier data stays through a failure, which the page's own poll reports. */
export function Loaded<Reply>({
  of,
  children,
}: {
  of: Data<Reply>;
  children: (data: Reply) => ComponentChildren;
}) {
  if (of.data !== undefined) return <>{children(of.data)}</>;
  return of.error ? <Problem error={of.error} /> : <Loading />;
}
