/** A list box of any length, which builds only the rows in view and follows a growing end. */

import { fill, h, newId } from "./dom.js";

const ROW_HEIGHT = 30;
const SPARE_ROWS = 8;

export class VirtualList {
  #id = newId();
  #items = [];
  #selected = null;
  #followsEnd = true;
  #rows = h("div.rows");
  #render;
  #onSelect;

  /** `render` makes a row of an item. `onSelect` gets the chosen item, or null. */
  constructor(label, render, onSelect) {
    this.#render = render;
    this.#onSelect = onSelect;
    const attributes = {
      role: "listbox",
      "aria-label": label,
      tabindex: 0,
      onscroll: () => this.#scrolled(),
      onkeydown: (event) => this.#pressed(event),
      // Rows are rebuilt as events arrive, so a click may end on another element than it began.
      onmousedown: (event) => this.#pointedAt(event),
    };
    this.element = h("div.virtual", attributes, this.#rows);
    new ResizeObserver(() => this.#paint()).observe(this.element);
  }

  /** While `growing`, the list stays at its end unless the reader has left it. */
  show(items, { growing }) {
    this.#items = items;
    this.#rows.style.height = `${items.length * ROW_HEIGHT}px`;
    if (growing && this.#followsEnd && !this.#selected) {
      this.element.scrollTop = this.element.scrollHeight;
    }
    this.#paint();
  }

  select(item) {
    this.#selected = item;
    this.#paint();
    this.#onSelect(item);
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    this.#followsEnd = scrollHeight - scrollTop - clientHeight < ROW_HEIGHT;
    this.#paint();
  }

  #pointedAt({ target }) {
    const row = target.closest("[role=option]");
    if (!row) return;
    const item = this.#items[row.ariaPosInSet - 1];
    this.select(item === this.#selected ? null : item);
  }

  #pressed(event) {
    if (event.key === "Escape") return this.select(null);
    const last = this.#items.length - 1;
    const page = Math.floor(this.element.clientHeight / ROW_HEIGHT);
    const at = this.#items.indexOf(this.#selected);
    const from = at < 0 ? Math.ceil(this.element.scrollTop / ROW_HEIGHT) - 1 : at;
    const to = {
      ArrowDown: from + 1,
      ArrowUp: from - 1,
      PageDown: from + page,
      PageUp: from - page,
      Home: 0,
      End: last,
    }[event.key];
    if (to === undefined || last < 0) return;
    event.preventDefault();
    const index = Math.max(0, Math.min(to, last));
    this.select(this.#items[index]);
    this.#reveal(index);
  }

  #reveal(index) {
    const { scrollTop, clientHeight } = this.element;
    const top = index * ROW_HEIGHT;
    this.element.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    this.#paint();
  }

  #paint() {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS;
    this.element.removeAttribute("aria-activedescendant");
    const rows = this.#items.slice(first, end).map((item, at) => this.#row(item, first + at));
    fill(this.#rows, rows);
  }

  #row(item, index) {
    const row = Object.assign(this.#render(item), {
      id: `${this.#id}-${index}`,
      role: "option",
      ariaSelected: String(item === this.#selected),
      ariaPosInSet: index + 1,
      ariaSetSize: this.#items.length,
    });
    Object.assign(row.style, { top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
    if (item === this.#selected) this.element.setAttribute("aria-activedescendant", row.id);
    return row;
  }
}
