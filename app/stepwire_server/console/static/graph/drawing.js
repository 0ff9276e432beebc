/** Draws a graph, and lights up what a run has done in it. */

import { setText, svg } from "../ui/dom.js";
import { clipped, counted, number } from "../ui/format.js";
import { layout } from "./layout.js";
import { Viewport } from "./viewport.js";

const LONGEST_NAME = 32;
const PADDING = 24;

export class Drawing {
  #boxes = new Map();
  #wires = new Map();
  #viewport;

  constructor(graph) {
    const level = layout(graph, textMeasure());
    const [width, height] = [level.width + 2 * PADDING, level.height + 2 * PADDING];
    const picture = svg(
      "svg.drawing",
      { viewBox: `0 0 ${width} ${height}`, role: "list" },
      svg("defs", {}, arrowhead("arrow"), arrowhead("arrow-taken")),
      this.#level({ ...level, x: PADDING, y: PADDING }),
    );
    const label = `Graph ${graph.name}, with ${counted(graph.nodes.length, "node")}`;
    this.#viewport = new Viewport(picture, { width, height }, label);
    this.element = this.#viewport.element;
  }

  /** Shows a run's `Progress`. Only what has changed is touched. */
  light(progress) {
    for (const [id, { group, counter }] of this.#boxes) {
      const { status, count } = progress.node(id);
      if (group.dataset.status !== status) {
        group.dataset.status = status;
        group.ariaLabel = `${id} ${status}`.trim();
      }
      setText(counter, count > 1 ? `×${number(count)}` : "");
    }
    for (const [wire, path] of this.#wires) path.classList.toggle("taken", progress.took(wire));
    const focus = this.#boxes.get(progress.focus);
    if (focus) this.#viewport.keepInView(focus.group);
  }

  #level({ x, y, boxes, wires }) {
    return svg(
      "g",
      { transform: `translate(${x} ${y})` },
      wires.map((wire) => this.#wire(wire)),
      boxes.map((box) => this.#box(box)),
      wires.filter((wire) => wire.label).map(wireLabel),
    );
  }

  #wire(wire) {
    const path = svg(wire.conditional ? "path.wire.conditional" : "path.wire", { d: wire.path });
    this.#wires.set(wire, path);
    return path;
  }

  #box({ id, name, kind, x, y, width, height, inner }) {
    const isTerminal = kind === "terminal";
    const line = inner ? 20 : height / 2;
    const counter = svg("text.counter", { x: width + 1, y: -3 });
    const group = svg(
      `g.box.${kind}`,
      { transform: `translate(${x} ${y})`, role: "listitem", "aria-label": id, "data-node": id },
      svg("title", {}, id),
      svg("rect", { width, height, rx: isTerminal ? height / 2 : 9 }),
      isTerminal
        ? svg("text.name", { x: width / 2, y: line }, name.replaceAll("_", ""))
        : [
            svg("circle", { cx: 17, cy: line, r: 4 }),
            svg("text.name", { x: 30, y: line }, clipped(name, LONGEST_NAME)),
          ],
      counter,
      inner && this.#level(inner),
    );
    this.#boxes.set(id, { group, counter });
    return group;
  }
}

function wireLabel({ label, labelAt: { x, y, anchor } }) {
  return svg("text.wire-label", { x, y, "text-anchor": anchor }, clipped(label, LONGEST_NAME));
}

function arrowhead(id) {
  const geometry = { markerWidth: 8, markerHeight: 8, refX: 7, refY: 4, orient: "auto" };
  const head = svg("path", { d: "M0,0.5L8,4L0,7.5z" });
  return svg("marker", { id, markerUnits: "userSpaceOnUse", ...geometry }, head);
}

function textMeasure() {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.font = `500 13px ${getComputedStyle(document.body).fontFamily}`;
  return (text) => context.measureText(clipped(text, LONGEST_NAME)).width;
}
