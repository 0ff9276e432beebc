/** What changed between two states. */

import { equal, isObject } from "../api/json.js";
import { h } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { valueView } from "../ui/value.js";

const MOST_SHOWN = 30;

/** Each change is `{path, removed, added}`. Of a list, only the part that differs is given. */
function changesBetween(before, after, path = []) {
  if (isObject(before) && isObject(after)) {
    const [old, now] = [before, after].map((value) => new Map(Object.entries(value)));
    return [...new Set([...now.keys(), ...old.keys()])].flatMap((key) =>
      changesBetween(old.get(key), now.get(key), [...path, key]),
    );
  }
  if (Array.isArray(before) && Array.isArray(after)) return listChanges(before, after, path);
  return equal(before, after) ? [] : [{ path, removed: before, added: after }];
}

function listChanges(before, after, path) {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && equal(before[head], after[head])) head++;
  while (head + tail < shorter && equal(before.at(-1 - tail), after.at(-1 - tail))) tail++;
  const [removed, added] = [before, after].map((list) => list.slice(head, list.length - tail));
  if (!removed.length && !added.length) return [];
  if (removed.length === 1 && added.length === 1) {
    return changesBetween(removed[0], added[0], [...path, head]);
  }
  const itemsOf = (items) =>
    items.length ? Object.fromEntries(items.map((item, at) => [head + at, item])) : undefined;
  return [{ path, removed: itemsOf(removed), added: itemsOf(added) }];
}

export function changesView(before, after) {
  const changes = changesBetween(before, after);
  const rest = changes.length - MOST_SHOWN;
  return h(
    "div.changes",
    {},
    changes.slice(0, MOST_SHOWN).map(changeView),
    !changes.length && h("p.muted", {}, "No change to the state."),
    rest > 0 && h("p.muted", {}, `And ${counted(rest, "more change")}.`),
  );
}

function changeView({ path, removed, added }) {
  const side = (tag, value) => value !== undefined && h(tag, {}, valueView(value, 1));
  return h(
    "div.change",
    {},
    h("code.key", {}, path.join(".") || "state"),
    h("div", {}, side("del", removed), side("ins", added)),
  );
}
