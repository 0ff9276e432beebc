/** The top of a run's page: how it stands, and what can be done about that. */

import { api } from "../api/client.js";
import { openRun } from "../routes.js";
import { resumeNotice } from "../thread/resuming.js";
import { fill, h, keyedChildren, setText } from "../ui/dom.js";
import { form } from "../ui/form.js";
import { runDuration, shortId } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { badge, fact, failure, idLink, pageHeader, time } from "../ui/parts.js";
import { valueView } from "../ui/value.js";

export function controls(live) {
  const { run_id, thread_id, graph, created_at } = live.run;
  const status = h("span", { role: "status" });
  const showStatus = keyedChildren(status, badge);
  const took = h("span");
  const buttons = [
    stopButton("Drain", "pause", "Draining…", () => api.drain(run_id)),
    stopButton("Cancel", "stop", "Cancelling…", () => api.cancel(run_id)),
  ];
  const header = pageHeader(graph, {
    status,
    actions: buttons,
    facts: [
      fact("Run", h("span.id", { title: run_id }, shortId(run_id))),
      fact("Thread", idLink("threads", thread_id)),
      time(created_at),
      took,
    ],
  });
  const trouble = h("p.note", { role: "status", "data-status": "interrupted" });
  const outcome = h("div.stack.outcome");
  let hasOutcome = false;

  function update() {
    showStatus([live.run.status]);
    setText(took, runDuration(live.run));
    const lost = live.isConnected ? "" : "The connection was lost. Reconnecting…";
    setText(trouble, live.problem ?? lost);
    for (const button of buttons) button.hidden = !live.isOpen;
    if (live.run.ended_at && !hasOutcome) {
      hasOutcome = true;
      showOutcome(outcome, live.run);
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

/** A run can be resumed only while it is the last to have changed its thread. */
async function showOutcome(element, run) {
  fill(element, run.error && failure(run.error));
  if (run.status === "success") return;
  const next = await api.thread(run.thread_id).then(
    (thread) => (thread.run_id === run.run_id ? resumeNotice(thread, openRun) : sequel(run, thread)),
    (error) => h("p.problem", {}, error.message),
  );
  if (next) element.append(next);
}

function sequel({ interrupts }, { run_id }) {
  return h(
    "section.notice",
    { "data-status": "stopped" },
    interrupts.map(({ value }) => valueView(value)),
    run_id && h("p", {}, "The thread's latest run is ", idLink("runs", run_id), "."),
  );
}
