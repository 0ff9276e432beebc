/** The state that a run left. */

import { fill, h } from "../ui/dom.js";
import { empty } from "../ui/parts.js";
import { valueView } from "../ui/value.js";

export function outputView(live) {
  const element = h("div.panel.scrolling", { tabindex: 0 });
  let shown = null;

  function content({ output, ended_at }) {
    if (!ended_at) return empty("The output appears when the run has ended.");
    return output === null ? empty("The run changed nothing.") : valueView(output);
  }

  function update() {
    if (shown !== live.run) fill(element, content((shown = live.run)));
  }

  return { name: "Output", element, update };
}
