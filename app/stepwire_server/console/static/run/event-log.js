/**
 * Every event of a run, by mode. Of a large event only a preview is kept, and the rest is fetched
 * again when someone looks: `values` and `debug` repeat the whole state at every step.
 */

import { parse } from "../api/json.js";
import { follow } from "../api/stream.js";
import { namesIn } from "../graph/names.js";
import { head } from "../ui/format.js";

const LARGEST_KEPT = 2000;
const PREVIEW_LENGTH = 200;

export class EventLog {
  entries = [];
  byMode = new Map();
  #run;

  constructor(run) {
    this.#run = run;
    for (const mode of run.stream_mode) this.byMode.set(mode, []);
  }

  /** `data` is the frame's, parsed. */
  add(frame, data) {
    const entry = {
      number: this.entries.length + 1,
      id: frame.id,
      mode: frame.event,
      path: namesIn(data.ns ?? []).join(" › "),
    };
    if (frame.data.length <= LARGEST_KEPT) entry.data = data;
    // A slice would keep the whole text alive, and so it is copied.
    else entry.preview = structuredClone(previewOf({ mode: entry.mode, data }));
    this.entries.push(entry);
    this.byMode.get(entry.mode)?.push(entry);
    return entry;
  }

  async payloadOf(entry) {
    if (entry.data) return payloadIn(entry.data);
    const after = this.entries[entry.number - 2]?.id;
    for await (const [frame] of follow(this.#run, { after })) {
      if (frame.id !== entry.id) break;
      return payloadIn(parse(frame.data));
    }
    throw new Error("The server no longer has this event.");
  }
}

export function previewOf({ mode, data, preview }) {
  return preview ?? head(summary(mode, payloadIn(data)), PREVIEW_LENGTH);
}

function payloadIn(data) {
  return "payload" in data ? data.payload : data;
}

function summary(mode, payload) {
  if (mode === "messages" && payload?.[0]?.content) return JSON.stringify(payload[0].content);
  if (mode === "debug") return `step ${payload.step} ${payload.type} ${payload.payload.name ?? ""}`;
  if (mode === "tasks") return `${payload.name} ${"triggers" in payload ? "started" : "ended"}`;
  return mode === "end" ? payload.status : JSON.stringify(payload);
}
