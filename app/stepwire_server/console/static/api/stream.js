/** Follows a run's Server-Sent Events with `fetch`, as `EventSource` can't send a key. */

import { sleep } from "../ui/pacing.js";
import { queryString } from "../routes.js";
import { ApiError, request, runPath } from "./client.js";

const FIRST_RETRY_SECONDS = 0.25;
const LONGEST_RETRY_SECONDS = 4;

/**
 * Yields all that the run records after the id `after`, as batches of `{id, event, data}`, up to
 * and including `end`. A lost connection is taken up again at the last id, so that nothing is
 * missed or repeated. `onConnection` is told whether there is one.
 */
export async function* follow(run, { after = "0", signal, onConnection }) {
  const query = queryString({ stream_mode: run.stream_mode.join(), subgraphs: run.subgraphs });
  const path = `${runPath(run.run_id)}/stream${query}`;
  let delay = FIRST_RETRY_SECONDS;
  while (!signal?.aborted) {
    try {
      const response = await request(path, { signal, headers: { "last-event-id": after } });
      if (response.status === 204) return;
      onConnection?.(true);
      for await (const frames of readFrames(response.body)) {
        yield frames;
        if (frames.at(-1).event === "end") return;
        after = frames.at(-1).id;
        delay = FIRST_RETRY_SECONDS;
      }
    } catch (error) {
      if (!(error instanceof ApiError && error.isTemporary)) throw error;
    }
    onConnection?.(false);
    await sleep(delay);
    delay = Math.min(2 * delay, LONGEST_RETRY_SECONDS);
  }
}

/** The service ends lines with "\n", and gives each frame an id and one line of data. */
async function* readFrames(body) {
  let frame = {};
  for await (const lines of readLines(body)) {
    const frames = [];
    for (const line of lines) {
      const colon = line.indexOf(": ");
      if (colon > 0) {
        frame[line.slice(0, colon)] = line.slice(colon + 2);
      } else if (!line && frame.id) {
        frames.push(frame);
        frame = {};
      }
    }
    if (frames.length) yield frames;
  }
}

/** Whole lines. A connection that breaks looks like one that closes. */
async function* readLines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    for (;;) {
      const { done, value } = await reader.read().catch(() => ({ done: true }));
      if (done) return;
      const lines = value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      yield lines;
    }
  } finally {
    // Cancelling a broken stream only repeats its error.
    reader.cancel().catch(() => {});
  }
}
