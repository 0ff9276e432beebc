/** Shows a JSON value as a tree. Only what is opened is built, so its size doesn't matter. */

import { isContainer } from "../api/json.js";
import { appendPiece, roleOf } from "../api/messages.js";
import { h } from "./dom.js";
import { clipped, counted, head, number } from "./format.js";
import { disclosure } from "./parts.js";

const ITEMS_AT_ONCE = 50;
const TEXT_AT_ONCE = 500;
const MOST_ITEMS_OPENED = 8;

/** Small containers start open, down to `levels` below the top. */
export function valueView(value, levels = 2) {
  return h("div.value", {}, hasItems(value) ? items(value, levels) : scalar(value));
}

function hasItems(value) {
  return isContainer(value) && Object.keys(value).length > 0;
}

function items(container, levels) {
  const entries = Object.entries(container);

  function from(start) {
    const end = start + ITEMS_AT_ONCE;
    const rest = entries.length - end;
    return [
      ...entries.slice(start, end).map(([key, value]) => item(key, value, levels)),
      ...(rest > 0 ? [more(`Show more (${number(rest)} left)`, () => from(end))] : []),
    ];
  }

  return h("div.items", {}, from(0));
}

function item(key, value, levels) {
  const name = h("span.key", {}, clipped(key, 200));
  if (!hasItems(value)) return h("div.item", {}, name, scalar(value));
  const inside = () => items(value, levels - 1);
  // A chat message reads as who said what. Its other fields are a click away.
  if (roleOf(value)) {
    const said = clipped(appendPiece("", value), TEXT_AT_ONCE);
    return disclosure(
      [name, h("strong", {}, roleOf(value)), " ", h("span.text", {}, said)],
      inside,
    );
  }
  const size = Object.keys(value).length;
  const sizeText = counted(size, Array.isArray(value) ? "item" : "key");
  const details = disclosure([name, h("span.muted", {}, sizeText)], inside);
  details.open = levels > 0 && size <= MOST_ITEMS_OPENED;
  return details;
}

function scalar(value) {
  if (typeof value !== "string" || !value) return h("span.literal", {}, JSON.stringify(value));
  const shown = head(value, TEXT_AT_ONCE);
  const rest = value.length - shown.length;
  const showAll = () => [h("span", {}, value.slice(shown.length))];
  return h(
    "span.text",
    {},
    shown,
    rest > 0 && more(`Show ${counted(rest, "more character")}`, showAll),
  );
}

/** A button that gives its place, and the focus, to what it stands for. */
function more(text, render) {
  function onclick({ currentTarget }) {
    const elements = render();
    currentTarget.replaceWith(...elements);
    elements[0].tabIndex = -1;
    elements[0].focus({ preventScroll: true });
  }
  return h("button.link", { type: "button", onclick }, text);
}
