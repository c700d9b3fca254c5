// Calls to the server that served the page.

import { parse } from "./json.js";

/** @typedef {{method: string, path: string, body?: string, conditions?: Record<string, string>}} Call conditions are headers such as If-Match */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

const tokenKey = "pulsub.token";
/** Above the longest that the server takes over a read. A change may take longer, and is waited for. */
const readTimeout = 90_000;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no reply came
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** The token lasts as long as the tab, and is sent only in a header. */
export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (/** @type {string} */ value) => sessionStorage.setItem(tokenKey, value),
  forget: () => sessionStorage.removeItem(tokenKey),
};

/**
 * Leaves out the parameters that are empty.
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    value == null || value === "" || value === false ? [] : `${name}=${encodeURIComponent(value).replace(/%2F/g, "/").replace(/%3A/g, ":")}`);
  return pairs.length ? `${path}?${pairs.join("&")}` : path;
}

/**
 * @param {Call} call
 * @param {AbortSignal} [signal]
 * @returns {Promise<{body: any, headers: Headers}>}
 */
export async function send({ method, path, body, conditions }, signal) {
  const headers = new Headers(conditions);
  if (token.get()) headers.set("Authorization", `Bearer ${token.get()}`);
  if (body !== undefined) headers.set("Content-Type", "application/json");
  const limits = [...(signal ? [signal] : []), ...(method === "GET" ? [AbortSignal.timeout(readTimeout)] : [])];
  let response, text;
  try {
    response = await fetch(path, { method, headers, body, signal: AbortSignal.any(limits), cache: "no-store" });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(0, method === "GET" ? "The server cannot be reached." : "The server did not answer, so the change may or may not have been made.");
  }
  const reply = text && response.headers.get("Content-Type")?.includes("json") ? parse(text) : null;
  if (response.status === 401 && path !== "/pulsub/v1/whoami") dispatchEvent(new Event("refused"));
  if (!response.ok) throw new ApiError(response.status, reply?.reason ?? `The server answered ${response.status} ${response.statusText}`);
  return { body: reply, headers: response.headers };
}

/**
 * @param {string} path
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 */
export async function get(path, query, signal) {
  return (await send({ method: "GET", path: withQuery(path, query) }, signal)).body;
}

/** @param {unknown} error */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));
