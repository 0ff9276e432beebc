/** One checkpoint of a history: what led to it, what changed, and the ways to go on from it. */

import { api } from "../api/client.js";
import { START } from "../graph/names.js";
import { href, openRun } from "../routes.js";
import { newRunLink } from "../run/start-form.js";
import { fill, h } from "../ui/dom.js";
import { form } from "../ui/form.js";
import { tally } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { awaited, fact, idLink, time } from "../ui/parts.js";
import { valueView } from "../ui/value.js";
import { changesView } from "./changes.js";
import { editForm } from "./edit-form.js";

const SOURCES = new Map([
  ["input", "Run received"],
  ["update", "State edited"],
  ["fork", "Forked"],
]);

/** `thread` is `{id, graph, onEdited}`. A checkpoint `branches` if its parent has a later child. */
export function checkpointView({ state, parent, branches }, thread) {
  const { step, run_id } = state.metadata;
  const next = state.tasks.map(({ name }) => name).filter((name) => name !== START);
  const panes = [
    ["State", null, () => valueView(state.values)],
    ["Edit", "pencil", () => awaited(editForm(state, thread))],
    ...(state.ns ? [] : [["Fork", "fork", () => forkForm(state, thread)]]),
  ];
  const { buttons, pane } = switchedPanes(panes);
  return h(
    "li.checkpoint",
    { "data-source": state.metadata.source },
    h("span.step-number", { title: `Step ${step}` }, step),
    h(
      "article.card",
      { "aria-label": `Step ${step}` },
      h("header", {}, h("h3.clipped", {}, titleOf(state, parent)), h("div.actions", {}, buttons)),
      parent && changesView(parent.values, state.values),
      pane,
      h(
        "footer.facts",
        {},
        time(state.created_at),
        run_id && fact("Run", idLink("runs", run_id)),
        branches && fact("Branches from", `step ${parent.metadata.step}`),
        next.length > 0 && fact("Next", tally(next)),
        subgraphLinks(thread.id, state.tasks),
      ),
    ),
  );
}

function titleOf({ metadata }, parent) {
  const ran = parent?.tasks.map(({ name }) => (name === START ? "Input" : name)) ?? [];
  return SOURCES.get(metadata.source) ?? (tally(ran) || "Checkpoint");
}

/** Buttons that each open their own pane, in one place. A pane keeps what was typed in it. */
function switchedPanes(panes) {
  const pane = h("div.pane");
  const buttons = panes.map(([name, symbol, render]) => {
    let content = null;
    function onclick({ currentTarget }) {
      const opens = currentTarget.ariaExpanded === "false";
      for (const button of buttons) button.ariaExpanded = String(opens && button === currentTarget);
      fill(pane, opens && (content ??= render()));
    }
    return h("button.quiet", { "aria-expanded": "false", onclick }, symbol && icon(symbol), name);
  });
  return { buttons, pane };
}

/** A resume, unlike a new run, keeps the config and the context that the thread last ran with. */
function forkForm({ checkpoint_id, tasks }, { id, graph }) {
  const fork = async () => openRun(await api.resume(id, { checkpoint_id }));
  const ways = [
    newRunLink(graph, id, checkpoint_id),
    tasks.length > 0 && h("button.primary", {}, "Run from here"),
  ];
  const text = h("p", {}, "Go on from here on a new branch. Later checkpoints are kept.");
  return form(fork, h("div.spread", {}, text, h("div.actions", {}, ways)));
}

function subgraphLinks(threadId, tasks) {
  const link = ({ name, ns }) => [h("a", { href: href("threads", threadId, { ns }) }, name), " "];
  const links = tasks.filter(({ ns }) => ns).map(link);
  return links.length > 0 && h("span", {}, h("span.muted", {}, "Inside "), links);
}
