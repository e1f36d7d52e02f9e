import { useEffect, useRef, useState } from "preact/hooks";
import { type ApiError, ask, type Question } from "./api";

export interface Data<Reply> {
  /** The latest reply. While `isLoading`, it is that to an earlier question. */
  data?: Reply;
  error?: ApiError;
  isLoading: boolean;
}

interface Freshness {
  /** Ask again when this changes. */
  version?: string;
  /** Ask again at this interval. */
  everyMs?: number;
}

const RETRY_MS = 2000;

/** Asks again as needed, but rests twice as long as the server took, and not in a hidden tab. */
export function useLoaded<Reply>(
  identity: string | null,
  load: (signal: AbortSignal) => Promise<Reply>,
  { version, everyMs }: Freshness = {},
): Data<Reply> {
  const [state, setState] = useState<{ data?: Reply; error?: ApiError; identity?: string }>({});
  const latest = useRef({ version, load, wake: () => {} });
  Object.assign(latest.current, { version, load });

  useEffect(() => {
    if (identity === null) return;
    const controller = new AbortController();
    const rest = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
    (async () => {
      while (!controller.signal.aborted) {
        const asked = latest.current.version;
        const start = performance.now();
        let interval = everyMs;
        try {
          const data = await latest.current.load(controller.signal);
          if (!controller.signal.aborted) setState({ data, identity });
        } catch (thrown) {
          if (controller.signal.aborted) return;
          const error = thrown as ApiError;
          const mayPass = error.status === 0 || error.status >= 500;
          setState((old) => ({
            data: mayPass && old.identity === identity ? old.data : undefined,
            error,
            identity,
          }));
          if (mayPass) interval = RETRY_MS;
        }
        await rest(Math.max(interval ?? 0, 2 * (performance.now() - start)));
        if (
          interval === undefined &&
          asked === latest.current.version &&
          !controller.signal.aborted
        ) {
          await new Promise<void>((resolve) => {
            latest.current.wake = resolve;
          });
        }
        while (document.hidden && !controller.signal.aborted) await rest(300);
      }
    })();
    return () => controller.abort();
  }, [identity, everyMs]);

  useEffect(() => latest.current.wake(), [version]);

  const isCurrent = state.identity === identity;
  return {
    data: state.data,
    error: isCurrent ? state.error : undefined,
    isLoading: identity !== null && !isCurrent,
  };
}

export function useData<Reply>(question: Question | null, freshness?: Freshness): Data<Reply> {
  const load = (signal: AbortSignal) => ask<Reply>(question as Question, signal);
  return useLoaded(question && JSON.stringify(question), load, freshness);
}
