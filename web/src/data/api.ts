import { createStore } from "./store";

export interface Question {
  route: string;
  parameters?: Record<string, string | number | undefined>;
  body?: object;
}

export class ApiError extends Error {
  constructor(
    /** 0 if no answer came. */
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

// Several servers can share one host behind a proxy.
const TOKEN_KEY = `stepwatch-token:${location.pathname}`;

export const access = createStore({ token: localStorage.getItem(TOKEN_KEY), isRefused: false });

export function setToken(token: string | null) {
  if (token === null) localStorage.removeItem(TOKEN_KEY);
  else localStorage.setItem(TOKEN_KEY, token);
  access.set({ token, isRefused: false });
}

// Signing in or out holds for all of this browser's tabs.
addEventListener("storage", ({ key, newValue }) => {
  if (key === TOKEN_KEY || key === null) access.set({ token: newValue, isRefused: false });
});

function refuse(token: string | null) {
  if (token !== access.get().token) return;
  localStorage.removeItem(TOKEN_KEY);
  access.set({ token, isRefused: true });
}

/** Keeps an integer that a double cannot hold, such as a seed. */
function keepIntegers(_key: string, value: unknown, context?: { source?: string }) {
  const isRounded = typeof value === "number" && !Number.isSafeInteger(value);
  return isRounded && /^-?\d+$/.test(context?.source ?? "") ? BigInt(context?.source ?? 0) : value;
}

const EXACT_ROUTES = ["run", "runs", "sql", "events", "table"];

export async function ask<Reply>(question: Question, signal?: AbortSignal): Promise<Reply> {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(question.parameters ?? {})) {
    if (value !== undefined) query.set(name, String(value));
  }
  const { token } = access.get();
  let response: Response;
  let text: string;
  try {
    response = await fetch(`api/v1/${question.route}?${query}`, {
      method: question.body ? "POST" : "GET",
      body: question.body && JSON.stringify(question.body),
      headers: {
        ...(token && { Authorization: `Bearer ${token}` }),
        ...(question.body && { "Content-Type": "application/json" }),
      },
      signal,
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, "The server does not answer. Is `stepwatch serve` still running?");
  }
  if (response.status === 401) refuse(token);
  if (!response.headers.get("Content-Type")?.startsWith("application/json")) {
    throw new ApiError(
      502,
      `Something other than stepwatch answered, with HTTP ${response.status}.`,
    );
  }
  const isExact = EXACT_ROUTES.includes(question.route) && /\d{16}/.test(text);
  const reply = JSON.parse(text, isExact ? keepIntegers : undefined);
  if (!response.ok) throw new ApiError(response.status, reply.error);
  return reply;
}
