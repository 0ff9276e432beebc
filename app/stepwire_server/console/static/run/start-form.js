/** Starts a run of a graph. */

import { api } from "../api/client.js";
import { isObject } from "../api/json.js";
import { href, openRun } from "../routes.js";
import { h } from "../ui/dom.js";
import { editor } from "../ui/editor.js";
import { jsonField } from "../ui/fields.js";
import { form, labelled } from "../ui/form.js";
import { icon } from "../ui/icons.js";

const MODES = ["values", "updates", "messages", "custom"];

export function newRunLink(graph, thread_id, checkpoint_id) {
  const text = checkpoint_id ? "Give new input" : "New run on this thread";
  return h("a.button", { href: href("graphs", graph, { thread_id, checkpoint_id }) }, text);
}

export function startForm({ name, schemas }, { thread_id, checkpoint_id }) {
  const input = editor("input", schemas.input);
  const context = schemas.context && editor("context", schemas.context);
  const thread = h("input", { value: thread_id, spellcheck: "false" });
  const timed = h("input", { type: "checkbox", checked: true });
  const more = jsonField("More fields", 'of the request, such as {"interrupt_before": "*"}');
  if (checkpoint_id) more.write({ checkpoint_id });

  async function start() {
    const fields = more.read() ?? {};
    if (!isObject(fields)) throw new Error("More fields: Give a JSON object.");
    const given = input.read();
    const run = await api.start({
      graph: name,
      input: given === undefined ? {} : given,
      context: context?.read(),
      thread_id: thread.value.trim() || undefined,
      stream_mode: timed.checked ? [...MODES, "debug"] : MODES,
      subgraphs: true,
      ...fields,
    });
    openRun(run);
  }

  const options = h(
    "div.stack",
    {},
    labelled("Thread", thread, "blank for a new one"),
    more.element,
    h("label.check", {}, timed, "Time each task, which records the state at every step"),
  );
  return form(
    start,
    input.element,
    context && h("fieldset", {}, h("legend", {}, "Context"), context.element),
    h("details.options", { open: Boolean(thread_id) }, h("summary", {}, "Options"), options),
    h("button.primary", {}, icon("play"), "Start run"),
  );
}
