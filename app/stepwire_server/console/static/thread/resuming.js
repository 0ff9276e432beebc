/** What a stopped thread needs in order to go on: answers, or only a push. */

import { api } from "../api/client.js";
import { h } from "../ui/dom.js";
import { editor } from "../ui/editor.js";
import { form } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { valueView } from "../ui/value.js";

const STOPS = new Map([
  ["interrupted", ["Paused before its next step", "Resume"]],
  ["drained", ["Drained, with its finished steps stored", "Resume"]],
  ["cancelled", ["Cancelled, with its finished tasks kept", "Resume"]],
  ["error", ["Finished steps are kept, and need not run again", "Retry"]],
]);

export function isStopped(thread) {
  return STOPS.has(thread.status);
}

/** Stays the same for as long as a form for the thread, and what is typed in it, is good. */
export function stopOf({ thread_id, status, run_id, pause, interrupts }) {
  return JSON.stringify([thread_id, status, run_id, interrupts.length ? interrupts : pause]);
}

/** For a thread that is stopped. `onResumed` gets the new run. */
export function resumeForm(thread, onResumed) {
  const resume = async (body) => onResumed(await api.resume(thread.thread_id, body));
  if (thread.interrupts.length) return answerForm(thread.interrupts, resume);
  const [reason, action] = STOPS.get(thread.status);
  const button = h("button.primary", {}, icon("play"), action);
  return form(() => resume({ pause: thread.pause }), h("div.spread", {}, h("p", {}, reason), button));
}

/** Answers go by id, so one that comes late can't answer a later question. */
function answerForm(interrupts, resume) {
  const questions = interrupts.map(({ id, value, response_schema }) => ({
    id,
    value,
    answer: editor("Your answer", response_schema ?? { type: "string" }),
  }));

  function send() {
    const all = questions.map(({ id, answer }) => [id, answer.read()]);
    const given = all.filter(([, value]) => value !== undefined);
    if (!given.length) throw new Error("Give an answer first.");
    return resume({ answers: Object.fromEntries(given) });
  }

  const several = questions.length > 1;
  return form(
    send,
    questions.map(({ value, answer }) => h("div.question", {}, valueView(value), answer.element)),
    h(
      "div.spread",
      {},
      h("p.muted", {}, several && "A question left blank stays open."),
      h("button.primary", {}, several ? "Send answers" : "Send answer"),
    ),
  );
}

/** The form as a notice at the top of a page. */
export function resumeNotice(thread, onResumed) {
  const heading = thread.interrupts.length > 0 && h("h2", {}, "Waiting for an answer");
  const status = heading ? "interrupted" : "stopped";
  return h("section.notice", { "data-status": status }, heading, resumeForm(thread, onResumed));
}
