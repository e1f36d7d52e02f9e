// What stands in for content that is absent, on its way, or out of reach.
import type { ComponentChildren } from "preact";
import type { ApiError } from "../data/api";
import { server } from "../data/server";
import type { Data } from "../data/useData";
import { moment } from "./format";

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
      {error.message.replaceAll("`", "")} {isRetried && "Trying again…"}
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

/**
 * Earlier data stays through a failure, under the error. A server that does not answer at all is
 * reported once for the whole page. With `isStrict`, the answer to an earlier question is never shown.
 */
export function Loaded<Reply>({
  of,
  isStrict,
  children,
}: {
  of: Data<Reply>;
  isStrict?: boolean;
  children: (data: Reply) => ComponentChildren;
}) {
  if (of.data === undefined || (isStrict && of.isLoading))
    return of.error ? <Problem error={of.error} /> : <Loading />;
  return (
    <>
      {of.error && of.error.status !== 0 && <Problem error={of.error} />}
      {children(of.data)}
    </>
  );
}

export function ServerWarning() {
  const { silentSince } = server.useValue();
  if (silentSince === undefined) return null;
  return (
    <p class="problem stays" role="alert">
      The server has not answered since {moment(silentSince, true)}, so what you see may be out of
      date. Trying again…
    </p>
  );
}
