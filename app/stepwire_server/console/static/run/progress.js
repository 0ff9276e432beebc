/**
 * What a run has done, as steps of tasks, from the best of the modes that it records.
 *
 * `debug` gives starts, ends, steps and times. `tasks` gives starts and ends, from which the steps
 * follow. `updates` gives only ends, each of which then stands as a step of its own.
 * A scope is one invocation of a graph: the root's, or that of a subgraph inside a task.
 */

import { edgeKey, END, isInternal, START } from "../graph/names.js";

const BEST_FIRST = ["debug", "tasks", "updates"];
const BY_URGENCY = ["error", "interrupted", "running", "stopped", "done"];

export class Progress {
  /** The times of the first and the latest task event, if the mode has times. */
  span = null;
  /** Names of the nodes that are due, for a mode that doesn't report starts. */
  due = [];
  root = newScope("");
  #scopes = new Map([["", this.root]]);
  #tasks = new Map();
  #running = new Set();
  #nodes = new Map();
  #hops = new Set();
  #latest = null;

  constructor(modes) {
    this.mode = BEST_FIRST.find((mode) => modes.includes(mode));
  }

  get seesStarts() {
    return this.mode === "debug" || this.mode === "tasks";
  }

  /** The node that a reader would want to see. */
  get focus() {
    return this.due[0] ?? this.#running.values().next().value?.node ?? this.#latest;
  }

  /** `entry` is the event's place in the log, by which a task's details are found. */
  add({ mode, ns, payload }, entry) {
    if (mode !== this.mode) return;
    if (mode === "updates") this.#addUpdate(this.#scope(ns), payload, entry);
    else if (mode === "tasks") this.#addTask(ns, payload, { entry });
    else if (payload.type !== "checkpoint") {
      const time = timeOf(payload.timestamp);
      this.span = { start: this.span?.start ?? time, end: time };
      this.#addTask(ns, payload.payload, { entry, time, step: payload.step });
    }
  }

  /** Tasks that were running are lost. Those that run again come as new steps. */
  restart({ reason }) {
    this.#stopAll("stopped", this.span?.end);
    this.root.steps.push({ restart: reason, tasks: [] });
    for (const scope of this.#scopes.values()) scope.step = null;
  }

  end({ status, error, interrupts, ended_at }) {
    const time = timeOf(ended_at);
    this.due = [];
    if (error?.node) this.learn(error.node, "error", time);
    this.#stopAll(interrupts.length ? "interrupted" : "stopped", time);
    if (status === "success") this.#leave(this.root);
  }

  /** Notes how a node of the root graph ended, unless the events have said so. */
  learn(name, status, time) {
    if (this.node(name).status === status) return;
    this.#finish(this.#taskNamed(this.root, name), status, { time });
  }

  node(id) {
    const counts = this.#nodes.get(id) ?? {};
    const known = BY_URGENCY.find((status) => counts[status]) ?? "";
    // A task that was lost in a crash and has been done since is done.
    const status = known === "stopped" && counts.last === "done" ? "done" : known;
    return {
      status: this.due.includes(id) ? "running" : status,
      count: (counts.done ?? 0) + (counts.running ?? 0),
    };
  }

  /** A conditional edge was taken if its target ran in the step after its source. */
  took({ source, target, conditional }) {
    if (this.#hops.has(edgeKey(source, target))) return true;
    const isReached = this.#nodes.has(target) || this.due.includes(target);
    return !conditional && isReached && Boolean(this.#nodes.get(source)?.done);
  }

  #addTask(ns, payload, moment) {
    const task = this.#tasks.get(payload.id);
    if ("triggers" in payload) this.#begin(this.#scope(ns), payload, moment);
    else if (task) {
      const asked = payload.interrupts?.length;
      this.#finish(task, payload.error ? "error" : asked ? "interrupted" : "done", moment);
    }
  }

  #addUpdate(scope, payload, entry) {
    for (const name of Object.keys(payload ?? {}).filter((key) => !isInternal(key))) {
      this.#finish(this.#taskNamed(scope, name), "done", { entry });
      if (scope === this.root) this.due = this.due.filter((due) => due !== name);
    }
  }

  /** One that is running, or else one whose start went unreported. */
  #taskNamed(scope, name) {
    const known = scope.step?.tasks.find((task) => task.name === name && this.#running.has(task));
    return known ?? this.#begin(scope, { name }, {});
  }

  /** A scope belongs to the last task that its namespace names. */
  #scope(ns) {
    const key = ns.join("|");
    if (!this.#scopes.has(key)) {
      const last = ns.findLastIndex((part) => part.includes(":"));
      const [name, id] = ns[last].split(":");
      const owner =
        this.#tasks.get(id) ?? this.#begin(this.#scope(ns.slice(0, last)), { id, name }, {});
      this.#scopes.set(key, newScope(`${owner.node}:`));
      owner.scopes.push(this.#scopes.get(key));
    }
    return this.#scopes.get(key);
  }

  #begin(scope, { id, name }, { entry, time, step: number }) {
    const isSameStep = number === undefined ? scope.step?.open : scope.step?.number === number;
    if (!isSameStep) {
      scope.before = scope.step?.nodes ?? scope.before;
      scope.step = { number, tasks: [], nodes: new Set(), open: 0 };
      scope.steps.push(scope.step);
    }
    const { step } = scope;
    const node = scope.prefix + name;
    // A subgraph that goes on after a restart keeps its scope, under the task's new attempt.
    const scopes = this.#tasks.get(id)?.scopes.splice(0) ?? [];
    const task = { name, node, step, scopes, start: time, began: entry };
    for (const source of scope.before) this.#hops.add(edgeKey(source, node));
    this.#mark(scope.prefix + START);
    step.nodes.add(node);
    step.tasks.push(task);
    if (id) this.#tasks.set(id, task);
    this.#setStatus(task, "running");
    return task;
  }

  #finish(task, status, { entry, time }) {
    Object.assign(task, { end: time, ended: entry });
    this.#setStatus(task, status);
    if (status !== "stopped") this.#latest = task.node;
    if (status === "done") task.scopes.forEach((scope) => this.#leave(scope));
  }

  #stopAll(status, time) {
    for (const task of this.#running) this.#finish(task, status, { time });
  }

  #leave({ prefix, step }) {
    for (const source of step?.nodes ?? []) this.#hops.add(edgeKey(source, prefix + END));
    this.#mark(prefix + END);
  }

  #mark(terminal) {
    this.#nodes.set(terminal, { done: 1 });
  }

  #setStatus(task, status) {
    const counts = this.#nodes.get(task.node) ?? {};
    if (task.status) counts[task.status]--;
    counts[status] = (counts[status] ?? 0) + 1;
    counts.last = task.status = status;
    this.#nodes.set(task.node, counts);
    if (status === "running") {
      this.#running.add(task);
      task.step.open++;
    } else if (this.#running.delete(task)) task.step.open--;
  }
}

function newScope(prefix) {
  return { prefix, steps: [], step: null, before: [prefix + START] };
}

/** In milliseconds, with the fraction that `Date` drops: many tasks take less than one. */
function timeOf(timestamp) {
  const microseconds = /\.\d{3}(\d{3})/.exec(timestamp)?.[1] ?? 0;
  return Date.parse(timestamp) + microseconds / 1000;
}
