/** A window on a picture. It scrolls as any element does, and can be dragged and zoomed. */

import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

const ZOOM = { step: 1.3, most: 2.5, leastReadable: 0.7, mostFitted: 1.15 };

export class Viewport {
  #scale = 1;
  #isSteered = false;
  #subject = null;
  #picture;
  #size;
  #window;

  constructor(picture, size, label) {
    this.#picture = picture;
    this.#size = size;
    const attributes = {
      tabindex: 0,
      role: "group",
      "aria-label": label,
      onpointerdown: (event) => this.#grab(event),
      onpointermove: (event) => this.#drag(event),
      onwheel: (event) => this.#wheel(event),
      onkeydown: (event) => this.#pressed(event),
    };
    this.#window = h("div.window", attributes, picture);
    const button = (name, title, key) =>
      h(
        "button",
        { title, "aria-label": title, onclick: () => this.#pressed({ key }) },
        icon(name),
      );
    const buttons = [
      button("plus", "Zoom in", "+"),
      button("minus", "Zoom out", "-"),
      button("fit", "Show the whole graph", "0"),
    ];
    this.element = h("section.card.viewport", {}, this.#window, h("div.zoom", {}, buttons));
    new ResizeObserver(() => this.#resized()).observe(this.element);
  }

  /** Scrolls to a part of the picture if it is out of sight, unless the reader has taken over. */
  keepInView(part) {
    if (part !== this.#subject && !this.#isSteered) this.#reveal(part);
    this.#subject = part;
  }

  #reveal(part) {
    const [view, box] = [this.#window, part].map((element) => element.getBoundingClientRect());
    const toCentre = (start, end) =>
      box[start] < view[start] || box[end] > view[end]
        ? (box[start] + box[end] - view[start] - view[end]) / 2
        : 0;
    this.#window.scrollBy(toCentre("left", "right"), toCentre("top", "bottom"));
  }

  get #fittingScale() {
    const { clientWidth, clientHeight } = this.element;
    const { width, height } = this.#size;
    return Math.min((clientWidth - 2) / width, (clientHeight - 2) / height, ZOOM.mostFitted);
  }

  /** A graph too large to read whole opens at its start. */
  #resized() {
    if (this.#isSteered || !this.element.isConnected) return;
    this.#zoomTo(Math.max(this.#fittingScale, ZOOM.leastReadable));
    this.#reveal(this.#subject ?? this.#picture.querySelector(".box"));
  }

  /** The point of the picture that is at `fixed` on the screen stays there. */
  #zoomTo(scale, fixed = centreOf(this.#window)) {
    const before = this.#picture.getBoundingClientRect();
    this.#scale = Math.max(Math.min(this.#fittingScale, 1), Math.min(scale, ZOOM.most));
    this.#picture.setAttribute("width", this.#size.width * this.#scale);
    this.#picture.setAttribute("height", this.#size.height * this.#scale);
    const after = this.#picture.getBoundingClientRect();
    const shift = (axis, length) =>
      after[axis] + ((fixed[axis] - before[axis]) * after[length]) / before[length] - fixed[axis];
    this.#window.scrollBy(shift("x", "width"), shift("y", "height"));
  }

  #pressed({ key, ctrlKey, metaKey }) {
    const [larger, smaller] = [this.#scale * ZOOM.step, this.#scale / ZOOM.step];
    const scale = { "+": larger, "=": larger, "-": smaller, 0: this.#fittingScale }[key];
    if (ctrlKey || metaKey) return;
    if (scale || key.startsWith("Arrow")) this.#isSteered = true;
    if (scale) this.#zoomTo(scale);
  }

  /** A pinch on a touchpad arrives as the wheel with Ctrl. */
  #wheel(event) {
    this.#isSteered = true;
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.#zoomTo(this.#scale * Math.exp(-event.deltaY / 300), event);
  }

  #grab({ pointerType, pointerId, button }) {
    if (pointerType === "mouse" && button === 0) this.#window.setPointerCapture(pointerId);
  }

  #drag({ pointerId, movementX, movementY }) {
    if (!this.#window.hasPointerCapture(pointerId)) return;
    this.#isSteered = true;
    this.#window.scrollBy(-movementX, -movementY);
  }
}

function centreOf(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return { x: x + width / 2, y: y + height / 2 };
}
