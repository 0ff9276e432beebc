/** Each step's tasks as bars in time, with what an unfinished step is waiting for. */

import { h, setText } from "../ui/dom.js";
import { counted, duration, tally } from "../ui/format.js";
import { VirtualList } from "../ui/virtual-list.js";
import { inspector } from "./inspector.js";

const INDENT = 14;
const NOTES = {
  debug: "",
  tasks: "This run doesn't record debug, so its tasks have no times.",
  updates: "This run doesn't record debug, so nodes are listed as they finish, without times.",
  undefined: "This run records no tasks or updates. Its thread's history shows each step.",
};

export function timelineView(live) {
  const { progress } = live;
  let span = null;
  let inspected = null;
  const details = inspector(() => list.select(null));
  const render = (item) => (item.tasks ? stepRow(item) : taskRow(item, span));
  const list = new VirtualList("Timeline", render, inspect);
  const note = h("p.note", {}, NOTES[progress.mode]);
  const due = h("p.note", { "data-status": "running" });

  function inspect(item) {
    inspected = item?.name ? { task: item, status: item.status } : null;
    if (inspected) details.show(item.node, describe(item, live.log));
    else details.show(null);
  }

  function update() {
    if (inspected && inspected.status !== inspected.task.status) inspect(inspected.task);
    // The reader's clock may be behind the server's.
    const now = live.isOpen ? Date.now() : Date.parse(live.run.ended_at);
    span = progress.span && { ...progress.span, end: Math.max(progress.span.end, now || 0) };
    const waiting = live.run.status === "pending" ? ["its turn"] : progress.due;
    setText(due, waiting.length && live.isOpen ? `Waiting for ${tally(waiting)}` : "");
    list.show(rowsOf(progress), { growing: live.isWatched });
  }

  const element = h("div.panel", {}, note, list.element, due, details.element);
  return { name: "Timeline", element, update };
}

/** The root's steps, each followed by its tasks, each followed by those of its subgraphs. */
function rowsOf({ root, seesStarts }) {
  const rows = [];

  function addTasks(step) {
    for (const task of step.tasks) {
      rows.push(task);
      for (const scope of task.scopes) scope.steps.forEach(addTasks);
    }
  }

  for (const step of root.steps) {
    if (seesStarts || step.restart) rows.push(step);
    addTasks(step);
  }
  return rows;
}

function stepRow({ number, tasks, open, restart }) {
  if (restart) {
    return h("div.step", { "data-status": "interrupted" }, `Restarted after a ${restart}`);
  }
  const title = h("span", {}, number === undefined ? "Step" : `Step ${number}`);
  if (!open) {
    return h(
      "div.step",
      {},
      title,
      tasks.length > 1 && h("small", {}, counted(tasks.length, "task")),
    );
  }
  const names = tasks.filter(({ status }) => status === "running").map(({ name }) => name);
  const waiting = h("small.clipped", { "data-status": "running" }, `waiting for ${tally(names)}`);
  return h("div.step", {}, title, waiting);
}

function taskRow({ name, node, status, start, end }, span) {
  const style = { paddingLeft: `${INDENT * (node.split(":").length - 1)}px` };
  const isTimed = span && start !== undefined;
  const length = isTimed && (end ?? span.end) - start;
  const outcome = status === "done" || status === "running" ? "" : status;
  return h(
    "div.task",
    { "data-status": status, "aria-description": status },
    h("span.name", { style }, h("i.dot"), h("span.clipped", {}, name)),
    h("span.track", {}, isTimed && bar(start, length, span)),
    h("span.took", {}, outcome || (isTimed ? duration(length) : status)),
  );
}

function bar(start, length, span) {
  const percent = (time) => `${(100 * time) / (span.end - span.start || 1)}%`;
  return h("i.bar", { style: { left: percent(start - span.start), width: percent(length) } });
}

async function describe({ name, status, began, ended }, log) {
  const payloadOf = async (entry) => {
    const payload = entry && (await log.payloadOf(entry));
    if (entry?.mode === "updates") return { result: payload[name] };
    return (entry?.mode === "debug" ? payload.payload : payload) ?? {};
  };
  const [{ input }, { result, error, interrupts }] = await Promise.all(
    [began, ended].map(payloadOf),
  );
  const facts = {
    status,
    error,
    interrupts: interrupts?.length ? interrupts : null,
    result,
    input,
  };
  return Object.fromEntries(Object.entries(facts).filter(([, fact]) => (fact ?? null) !== null));
}
