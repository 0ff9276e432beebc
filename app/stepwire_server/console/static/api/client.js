/** The service's public API. Its paths are relative, so the service may be mounted anywhere. */

import { queryString } from "../routes.js";
import { parse, parseExactly } from "./json.js";
import { replaceKey, storedKey } from "./key.js";

const changes = new EventTarget();

/** Calls `listener` when the console has changed something, or has seen a run end. */
export function onChange(listener, signal) {
  changes.addEventListener("change", listener, { signal });
}

export function announceChange() {
  changes.dispatchEvent(new Event("change"));
}

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isTemporary() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** A successful response. While the server wants another key, the reader is asked for one. */
export async function request(path, { headers, ...options } = {}) {
  for (;;) {
    const key = storedKey();
    const response = await fetch(path, {
      ...options,
      cache: "no-store",
      headers: { ...headers, ...(key && { "x-api-key": key }) },
    }).catch(() => {
      throw new ApiError(0, "The server can't be reached.");
    });
    if (response.ok) return response;
    if (response.status !== 401) throw await refusal(response);
    await replaceKey(key);
  }
}

async function refusal(response) {
  // A proxy's error page is no problem document.
  const problem = await response.json().catch(() => null);
  const { status } = response;
  return new ApiError(status, problem?.detail ?? `The server answered with status ${status}.`);
}

async function get(path, query = {}, read = parse) {
  const response = await request(path + queryString(query));
  return read(await response.text());
}

async function getPage(path, name, query) {
  const { [name]: items, next_cursor } = await get(path, query);
  return { items, next_cursor };
}

async function post(path, body) {
  const response = await request(path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  announceChange();
  return parse(await response.text());
}

export const runPath = (id) => `runs/${encodeURIComponent(id)}`;
const threadPath = (id) => `threads/${encodeURIComponent(id)}`;

export const api = {
  graphNames: async () => (await get("graphs")).graphs.map((graph) => graph.name),
  graph: (name) => get(`graphs/${encodeURIComponent(name)}`, { subgraphs: true }),

  runs: (query) => getPage("runs", "runs", { ...query, output: false }),
  run: (id) => get(runPath(id)),
  start: (body) => post("runs", body),
  drain: (id) => post(`${runPath(id)}/drain`, {}),
  cancel: (id) => post(`${runPath(id)}/cancel`, {}),

  threads: (query) => getPage("threads", "threads", query),
  thread: (id) => get(threadPath(id)),
  state: (id, query) => get(`${threadPath(id)}/state`, query),
  /** For values that may be sent back, where `1.0` has to stay a float. */
  exactState: (id, query) => get(`${threadPath(id)}/state`, query, parseExactly),
  history: (id, query) => getPage(`${threadPath(id)}/history`, "checkpoints", query),
  edit: (id, body) => post(`${threadPath(id)}/state`, body),
  resume: (id, body) => post(`${threadPath(id)}/resume`, body),
};
