/** A run, live or replayed: its graph lighting up, beside its timeline, events and messages. */

import { api } from "../api/client.js";
import { Drawing } from "../graph/drawing.js";
import { href } from "../routes.js";
import { controls } from "../run/controls.js";
import { eventsView } from "../run/events.js";
import { LiveRun } from "../run/live-run.js";
import { messagesView } from "../run/messages.js";
import { outputView } from "../run/output.js";
import { timelineView } from "../run/timeline.js";
import { h } from "../ui/dom.js";
import { empty } from "../ui/parts.js";
import { tabs } from "../ui/tabs.js";
import { oncePerFrame, poll } from "../ui/pacing.js";

const CLOCK_SECONDS = 0.1;

export async function runPage({ id, query, signal }) {
  // However fast events arrive, the page is painted once a frame, and only the tab in view.
  const repaint = oncePerFrame(paint);
  const live = new LiveRun(await api.run(id), repaint);
  const drawing = await drawingOf(live.run.graph);
  const top = controls(live);
  const views = [timelineView, messagesView, eventsView, outputView].map((view) => view(live));

  function paint() {
    top.update();
    drawing.light?.(live.progress);
    views.find(({ element }) => !element.hidden).update();
  }

  function onTab(tab) {
    history.replaceState(null, "", href("runs", id, { tab }));
    paint();
  }

  const panels = tabs(views, query.tab, onTab);
  paint();
  live.follow(signal);
  poll(async () => live.isOpen && repaint(), { seconds: CLOCK_SECONDS, signal });
  return h("div.page.filling", {}, top.elements, h("div.split", {}, drawing.element, panels));
}

/** A run outlives its graph's place in the config. */
function drawingOf(name) {
  return api.graph(name).then(
    (graph) => new Drawing(graph),
    (error) => ({ element: h("section.card", {}, empty(error.message)) }),
  );
}
