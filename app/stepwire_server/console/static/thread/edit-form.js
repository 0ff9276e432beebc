/** Edits the state at a checkpoint, which makes a new checkpoint after it. */

import { api } from "../api/client.js";
import { isObject } from "../api/json.js";
import { isInternal, namesIn } from "../graph/names.js";
import { h } from "../ui/dom.js";
import { jsonField } from "../ui/fields.js";
import { form, labelled, select } from "../ui/form.js";

const HINT =
  "Applied as a node's update. A key's reducer merges it in, unless it is written as " +
  '{"__overwrite__": value}';

export async function editForm({ checkpoint_id, ns }, thread) {
  const [graph, { values }] = await Promise.all([
    api.graph(thread.graph),
    api.exactState(thread.id, { checkpoint_id, ns }),
  ]);
  const update = jsonField("Update", HINT);
  const nodes = nodeNames(graph, ns);
  const asNode = select([["", "The node that ran last"], ...nodes.map((name) => [name, name])]);

  function include(key) {
    // Through its reducer, a key's value would be added to itself.
    const isReduced = graph.schemas.state.properties?.[key]?.["x-reducer"];
    const value = isReduced ? { __overwrite__: values[key] } : values[key];
    update.element.querySelector("textarea").focus();
    update.write({ ...update.read(), [key]: value });
  }

  async function save() {
    const given = update.read();
    if (given === undefined) throw new Error("Update: Give the keys to change.");
    await api.edit(thread.id, { values: given, as_node: asNode.value || null, checkpoint_id, ns });
    thread.onEdited();
  }

  // The API doesn't say which of a subgraph's keys have reducers, so those aren't offered.
  const keys = Object.keys(isObject(values) && !ns ? values : {}).map((key) =>
    h("button.chip", { value: key }, key),
  );
  const starts = form(
    ({ submitter }) => include(submitter.value),
    h("div.chips", {}, h("span.muted", {}, "Start from"), keys),
  );
  const fields = form(
    save,
    update.element,
    labelled("As node", asNode, "its edges decide what runs next"),
    h("button.primary", {}, "Save as a new checkpoint"),
  );
  return h("div.stack", {}, keys.length > 0 && starts, fields);
}

/** The nodes of the graph, or of the subgraph that a namespace leads to. */
function nodeNames({ nodes }, ns) {
  const path = namesIn(ns.split("|"));
  const inside = nodes
    .map(({ id }) => id.split(":"))
    .filter((names) => path.every((name, depth) => names[depth] === name));
  const names = new Set(inside.map((names) => names[path.length]));
  return [...names].filter((name) => name && !isInternal(name));
}
