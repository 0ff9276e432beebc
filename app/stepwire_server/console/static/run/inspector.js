/** The pane under a list that shows the chosen row in full. */

import { fill, h } from "../ui/dom.js";
import { valueView } from "../ui/value.js";

export function inspector(onClose) {
  const element = h("section.inspector", { hidden: true, "aria-label": "Details" });

  /** `loading` resolves to the value. A null title closes the pane. */
  function show(title, loading) {
    element.hidden = title === null;
    if (element.hidden) return;
    const body = h("div.scrolling", { tabindex: 0 });
    const close = h("button.quiet", { onclick: onClose }, "Close");
    fill(element, h("header", {}, h("h2.clipped", {}, title), close), body);
    loading.then(
      (value) => fill(body, valueView(value)),
      (error) => fill(body, h("p.problem", {}, error.message)),
    );
  }

  return { element, show };
}
