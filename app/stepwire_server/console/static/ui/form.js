/** Forms and buttons that call the server: one call at a time, and its refusal shown in place. */

import { h } from "./dom.js";

/** `submit` gets the event. Enter submits, as Ctrl+Enter does in a field that takes lines. */
export function form(submit, ...children) {
  const problem = h("p.problem", { role: "alert" });
  const element = h("form.stack", { onsubmit, onkeydown }, children, problem);

  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    problem.textContent = "";
    try {
      await submit(event);
    } catch (error) {
      problem.textContent = error.message;
    } finally {
      element.ariaBusy = null;
    }
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (event.ctrlKey || event.metaKey || event.target.matches("textarea.prose")) {
      event.preventDefault();
      element.requestSubmit();
    }
  }

  return element;
}

export function labelled(name, control, hint) {
  const label = h("span.label", {}, h("span", {}, name), hint && h("span.hint", {}, hint));
  control.ariaLabel = name;
  control.ariaDescription = hint || null;
  return h("label.field", {}, label, control);
}

/** `choices` are pairs of a value and its text. */
export function select(choices, attributes = {}, chosen = "") {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", attributes, choices.map(option));
}
