/** One page of a list from the API, which keeps itself up to date. */

import { onChange } from "../api/client.js";
import { href } from "../routes.js";
import { h, keyedChildren } from "./dom.js";
import { poll } from "./pacing.js";

const REFRESH_SECONDS = 2;

/**
 * `load` gives `{items, next_cursor}`, which are rendered into `parent`. Returns what goes below
 * them: `none` while there are no items, and links to the other pages of `route`.
 */
export async function listing(route, parent, { load, render, none, keyOf }) {
  const { section, id, query, signal } = route;
  const pageAt = (cursor) => href(section, id, { ...query, cursor });
  const show = keyedChildren(parent, render, keyOf);
  const older = h("a.button", {}, "Older");

  async function refresh() {
    const { items, next_cursor } = await load();
    show(items);
    none.hidden = items.length > 0;
    older.hidden = !next_cursor;
    older.href = pageAt(next_cursor);
  }

  await refresh();
  onChange(poll(refresh, { seconds: REFRESH_SECONDS, signal }), signal);
  const newest = query.cursor && h("a.button", { href: pageAt(null) }, "Newest");
  return [none, h("div.pager", {}, newest, older)];
}

/** `columns` maps each heading to a function that makes an item's cell. */
export async function table(route, columns, { load, none }) {
  const headings = Object.keys(columns).map((name) => h("th", { scope: "col" }, name));
  const cellsOf = (item) => Object.values(columns).map((cell) => h("td", {}, cell(item)));
  const body = h("tbody");
  const render = (item) => h("tr", {}, cellsOf(item));
  const below = await listing(route, body, { load, render, none });
  return [h("div.table", {}, h("table", {}, h("thead", {}, h("tr", {}, headings)), body)), below];
}
