/** The pane under a list that shows the chosen row in full. */

import { fill, h } from "../ui/dom.js";
import { awaited } from "../ui/parts.js";
import { valueView } from "../ui/value.js";

export function inspector(onClose) {
  const element = h("section.inspector", { hidden: true, "aria-label": "Details" });

  /** `loading` resolves to the value. A null title closes the pane. */
  function show(title, loading) {
    element.hidden = title === null;
    if (element.hidden) return;
    const body = h("div.scrolling", { tabindex: 0 }, awaited(loading.then(valueView)));
    const close = h("button.quiet", { onclick: onClose }, "Close");
    fill(element, h("header", {}, h("h2.clipped", {}, title), close), body);
  }

  return { element, show };
}
