// Whether the server answers, and what it allows. One poll watches this for every page.
import { useEffect } from "preact/hooks";
import { type ApiError, access, ask } from "./api";
import { createStore } from "./store";

interface Server {
  kind?: string;
  may_write?: boolean;
  /** While it does not answer: when it last did, in Unix seconds. */
  silentSince?: number;
}

const POLL_MS = 2000;
const PATIENCE_MS = 4000;

export const server = createStore<Server>({});

export function useServerWatch() {
  const { token } = access.useValue();
  useEffect(() => {
    let isOver = false;
    let answeredAt = Date.now() / 1000;
    (async () => {
      while (!isOver) {
        let next: Server;
        try {
          next = await ask<Server>({ route: "store" }, AbortSignal.timeout(PATIENCE_MS));
          answeredAt = Date.now() / 1000;
        } catch (error) {
          const { status } = error as ApiError;
          const isSilent = status === 0 || status >= 500;
          next = { ...server.get(), silentSince: isSilent ? answeredAt : undefined };
        }
        if (!isOver && JSON.stringify(next) !== JSON.stringify(server.get())) server.set(next);
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      }
    })();
    return () => {
      isOver = true;
    };
  }, [token]);
}
