/** A run's events, all of them or those of one mode. */

import { h, setText } from "../ui/dom.js";
import { number } from "../ui/format.js";
import { VirtualList } from "../ui/virtual-list.js";
import { previewOf } from "./event-log.js";
import { inspector } from "./inspector.js";

export function eventsView(live) {
  const { log } = live;
  let shown = log.entries;
  const details = inspector(() => list.select(null));
  const render = (entry) => eventRow(entry, log.entries.length);
  const list = new VirtualList("Events", render, (entry) => {
    if (entry) details.show(`${entry.mode} · id ${entry.id}`, log.payloadOf(entry));
    else details.show(null);
  });
  const filters = [["all", log.entries], ...log.byMode].map(([mode, entries]) => {
    const count = h("span.muted");
    const button = h("button.chip", { onclick: () => choose(entries) }, mode, " ", count);
    return { entries, count, button };
  });

  function choose(entries) {
    shown = entries;
    list.select(null);
    update();
  }

  function update() {
    for (const { entries, count, button } of filters) {
      setText(count, number(entries.length));
      button.ariaPressed = String(entries === shown);
    }
    list.show(shown, { growing: live.isWatched });
  }

  const buttons = filters.map(({ button }) => button);
  const modes = h("div.chips", { role: "group", "aria-label": "Mode" }, buttons);
  const element = h("div.panel", {}, modes, list.element, details.element);
  return { name: "Events", element, update };
}

function eventRow(entry, total) {
  return h(
    "div.event",
    {},
    h("span.position", { style: { width: `${String(total).length}ch` } }, entry.number),
    h("span.mode", { "data-mode": entry.mode }, entry.mode),
    h("span.clipped", {}, entry.path && h("span.muted", {}, `${entry.path} › `), previewOf(entry)),
  );
}
