// Calls to the REST API. The token goes in a header and never in a cookie, so no other site can have it sent.

const TOKEN = "chferry.token";

/** A refusal, or no answer at all: then `status` is 0. */
export class Problem extends Error {
  /** @param {{status?: number, detail: string, field?: string, hint?: string | null}} problem */
  constructor({ status = 0, detail, field, hint }) {
    super(detail);
    this.status = status;
    this.field = field;
    this.hint = hint;
  }
}

/** @param {string | null} token */
export function keepToken(token) {
  if (token) localStorage.setItem(TOKEN, token);
  else localStorage.removeItem(TOKEN);
}

export function keptToken() {
  return localStorage.getItem(TOKEN);
}

/**
 * What a token may do; null if the server does not know it.
 * @param {string} token
 * @returns {Promise<"admin" | "query" | null>}
 */
export async function scopeOf(token) {
  if (!/^[ -~]+$/.test(token)) return null;
  const { status } = await send("GET", "tokens", token);
  if (status === 200) return "admin";
  return status === 403 ? "query" : null;
}

/**
 * A tag for paths, which keeps each name within its segment.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} names
 */
export function path(parts, ...names) {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/**
 * @param {string} method
 * @param {string} route Under `/api/v1/`.
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function call(method, route, body, signal) {
  const response = await send(method, route, keptToken() ?? "", body, signal);
  const reply = await response.json().catch(() => null);
  if (response.ok) return reply;
  if (response.status === 401) dispatchEvent(new Event("tokenrefused"));
  throw new Problem({ detail: `The server answered ${response.status}.`, ...reply, status: response.status });
}

/** @param {string} route */
export function get(route) {
  return call("GET", route);
}

/**
 * @param {string} route
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
export function post(route, body = {}, signal = undefined) {
  return call("POST", route, body, signal);
}

/**
 * @param {string} method
 * @param {string} route
 * @param {string} token
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
async function send(method, route, token, body, signal) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  try {
    return await fetch(`api/v1/${route}`, { method, headers, body: JSON.stringify(body), signal, credentials: "omit" });
  } catch {
    throw new Problem({ detail: "The server does not answer.", hint: "Check that `chferry serve` is running." });
  }
}
