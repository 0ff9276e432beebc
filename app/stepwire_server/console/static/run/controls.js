/** The top of a run's page: how it stands, and what can be done about that. */

import { api } from "../api/client.js";
import { openRun } from "../routes.js";
import { isStopped, resumeNotice } from "../thread/resuming.js";
import { fill, h, keyedChildren, setText } from "../ui/dom.js";
import { form } from "../ui/form.js";
import { runDuration, shortId } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { awaited, badge, fact, failure, idLink, pageHeader, time } from "../ui/parts.js";
import { valueView } from "../ui/value.js";
import { newRunLink } from "./start-form.js";

export function controls(live) {
  const { run_id, thread_id, graph, created_at } = live.run;
  const status = h("span", { role: "status" });
  const showStatus = keyedChildren(status, badge);
  const took = h("span");
  const buttons = [
    stopButton("Drain", "pause", "Draining…", () => api.drain(run_id)),
    stopButton("Cancel", "stop", "Cancelling…", () => api.cancel(run_id)),
  ];
  const another = newRunLink(graph, thread_id);
  const header = pageHeader(graph, {
    status,
    actions: [buttons, another],
    facts: [
      fact("Run", h("span.id", { title: run_id }, shortId(run_id))),
      fact("Thread", idLink("threads", thread_id)),
      time(created_at),
      took,
    ],
  });
  const trouble = h("p.note", { role: "status", "data-status": "interrupted" });
  const outcome = h("div.stack");
  let hasOutcome = false;

  function update() {
    showStatus([live.run.status]);
    setText(took, runDuration(live.run));
    const lost = live.isConnected ? "" : "The connection was lost. Reconnecting…";
    setText(trouble, live.problem ?? lost);
    for (const button of buttons) button.hidden = !live.isOpen;
    another.hidden = live.isOpen;
    if (live.run.ended_at && !hasOutcome) {
      hasOutcome = true;
      fill(outcome, outcomeOf(live.run));
    }
  }

  return { elements: [header, trouble, outcome], update };
}

function stopButton(name, symbol, underWay, stop) {
  const button = h("button", {}, icon(symbol), name);
  async function submit() {
    await stop();
    fill(button, icon(symbol), underWay);
  }
  return form(submit, button);
}

function outcomeOf(run) {
  return [run.error && failure(run.error), run.status !== "success" && awaited(sequel(run))];
}

/** A run can be resumed only while it is the last to have changed its thread. */
async function sequel(run) {
  const thread = await api.thread(run.thread_id);
  const isLatest = thread.run_id === run.run_id;
  if (isLatest && isStopped(thread)) return resumeNotice(thread, openRun);
  const now =
    isLatest || !thread.run_id ? thread.status : ["at run ", idLink("runs", thread.run_id)];
  return h(
    "section.notice",
    { "data-status": "stopped" },
    run.interrupts.map(({ value }) => valueView(value)),
    h("p", {}, "The thread is now ", now, "."),
  );
}
