/** Takes one value, in a form made from its schema or as JSON. Switching never loses any of it. */

import { equal } from "../api/json.js";
import { fill, h } from "./dom.js";
import { fieldFor, jsonField } from "./fields.js";

export function editor(name, schema) {
  const fields = fieldFor(schema, { name, root: schema, depth: 0 });
  const json = jsonField(name);
  const body = h("div", {}, fields.element);
  const problem = h("p.problem", { role: "alert" });
  const toggle = h("input", { type: "checkbox", role: "switch", onchange });
  let current = fields;

  function switchTo(next) {
    const value = current.read();
    next.write(value);
    if (!equal(value, {}) && !equal(next.read(), value)) {
      throw new Error("The form can't hold this value, so it stays as JSON.");
    }
    current = next;
    fill(body, next.element);
  }

  function onchange() {
    problem.textContent = "";
    try {
      switchTo(toggle.checked ? json : fields);
    } catch (error) {
      toggle.checked = !toggle.checked;
      problem.textContent = error.message;
    }
  }

  return {
    element: h("div.editor", {}, body, h("label.check", {}, toggle, "Edit as JSON"), problem),
    read: () => current.read(),
  };
}
