/** All that is known of one run, kept up to date from its stream. The views only read it. */

import { announceChange, api } from "../api/client.js";
import { parse } from "../api/json.js";
import { follow } from "../api/stream.js";
import { poll, sleep } from "../ui/pacing.js";
import { EventLog } from "./event-log.js";
import { Progress } from "./progress.js";
import { Transcript } from "./transcript.js";

const TURN_MILLISECONDS = 12;

export class LiveRun {
  transcript = new Transcript();
  isConnected = true;
  /** Why the events can't be shown, if they can't. */
  problem = null;
  #onChange;
  #turnEnds = 0;

  constructor(run, onChange) {
    this.run = run;
    /** Lists follow the end of a run that is watched as it happens, and not of one replayed. */
    this.isWatched = this.isOpen;
    this.log = new EventLog(run);
    this.progress = new Progress(run.stream_mode);
    this.#onChange = onChange;
  }

  get isOpen() {
    return this.run.ended_at === null && !this.problem;
  }

  /** The stream starts at the run's first event, so a page that is reloaded shows the same. */
  async follow(signal) {
    poll(() => this.#lookAround(), { seconds: 1, signal, now: true });
    const onConnection = (isConnected) => {
      this.isConnected = isConnected;
      this.#onChange();
    };
    try {
      for await (const frames of follow(this.run, { signal, onConnection })) {
        await this.#takeAll(frames);
        if (frames.at(-1).event === "end") await this.#end();
        this.#onChange();
      }
    } catch (error) {
      this.problem = error.message;
      this.#onChange();
    }
  }

  /** A replay arrives faster than it can be read, so the browser gets turns to paint and scroll. */
  async #takeAll(frames) {
    for (const frame of frames) {
      this.#take(frame);
      // A hidden tab has nothing to paint, and its timers are slowed down.
      if (performance.now() > this.#turnEnds && !document.hidden) {
        this.#onChange();
        await sleep(0);
        this.#turnEnds = performance.now() + TURN_MILLISECONDS;
      }
    }
  }

  #take(frame) {
    const data = parse(frame.data);
    const entry = this.log.add(frame, data);
    if (frame.event === "restart") {
      this.progress.restart(data);
      this.transcript.restart(data);
    } else if (frame.event !== "end") {
      this.progress.add(data, entry);
      this.transcript.add(data);
    }
  }

  async #end() {
    if (this.isOpen) {
      this.run = await api.run(this.run.run_id);
      announceChange();
    }
    this.progress.end(this.run);
    if (!this.progress.seesStarts && this.run.status === "interrupted") await this.#markPause();
  }

  /** No event says that a run has left the queue, nor, in most modes, which nodes are running. */
  async #lookAround() {
    if (!this.isOpen || !this.isConnected) return;
    if (this.run.status === "pending") {
      const run = await api.run(this.run.run_id);
      if (this.isOpen && run.status === "running") this.run = run;
    } else if (!this.progress.seesStarts) {
      const { tasks } = await api.state(this.run.thread_id);
      const unfinished = tasks.filter(({ result }) => result === null);
      if (this.isOpen) this.progress.due = unfinished.map(({ name }) => name);
    }
    this.#onChange();
  }

  /** While the thread is still where this run left it, its state says which nodes are asking. */
  async #markPause() {
    const asked = new Set(this.run.interrupts.map(({ id }) => id));
    const { tasks } = await api.state(this.run.thread_id);
    for (const { name, interrupts } of tasks) {
      if (interrupts.some(({ id }) => asked.has(id))) this.progress.learn(name, "interrupted");
    }
  }
}
