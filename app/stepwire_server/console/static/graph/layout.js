/**
 * Lays out a graph as the API describes it, with no reference to the page.
 *
 * A subgraph is laid out first, and is then one box in its parent, where the edges to and from its
 * nodes attach. A level is `{width, height, boxes, wires}`; a subgraph's box has its own, `inner`.
 */

import { layer } from "./layers.js";
import { edgeKey, END, START } from "./names.js";
import { place } from "./placing.js";
import { LOOP_REACH, loopWire, wiresFor } from "./wires.js";

const NODE = { height: 38, padding: 50, leastWidth: 96 };
const TERMINAL = { width: 60, height: 26 };
const FRAME = { side: 32, top: 40, bottom: 18 };

/** `measure` gives the width of a name or a label as it will be drawn. */
export function layout({ nodes, edges }, measure) {
  const paths = nodes.map(({ id }) => id.split(":"));
  const split = edges.map((edge) => ({
    ...edge,
    from: edge.source.split(":"),
    to: edge.target.split(":"),
  }));
  return layoutLevel(paths, split, 0, measure);
}

function layoutLevel(paths, edges, depth, measure) {
  const idOf = (path) => path.slice(0, depth + 1).join(":");
  const isInside = ({ from, to }) => idOf(from) === idOf(to) && from.length > depth + 1;
  const inside = Map.groupBy(edges.filter(isInside), ({ from }) => idOf(from));
  const boxes = [...Map.groupBy(paths, idOf)].map(([id, members]) => {
    const name = members[0][depth];
    const nested = members.filter((path) => path.length > depth + 1);
    const inner = nested.length && layoutLevel(nested, inside.get(id) ?? [], depth + 1, measure);
    return { id, name, margin: 0, isEnd: name === END, ...shape(name, inner, measure) };
  });
  const own = new Map();
  for (const edge of edges.filter((edge) => !isInside(edge))) {
    const [source, target] = [idOf(edge.from), idOf(edge.to)];
    own.set(edgeKey(source, target), { ...edge, source, target });
  }
  boxes.sort((one, other) => (other.name === START) - (one.name === START));
  return arrange(boxes, [...own.values()], measure);
}

function shape(name, inner, measure) {
  if (name === START || name === END) return { kind: "terminal", ...TERMINAL };
  const width = Math.max(NODE.leastWidth, Math.ceil(measure(name)) + NODE.padding);
  if (!inner) return { kind: "node", width, height: NODE.height };
  const frameWidth = Math.max(width, inner.width + 2 * FRAME.side);
  return {
    kind: "subgraph",
    width: frameWidth,
    height: inner.height + FRAME.top + FRAME.bottom,
    inner: { ...inner, x: (frameWidth - inner.width) / 2, y: FRAME.top },
  };
}

function arrange(boxes, edges, measure) {
  const { loops = [], others = [] } = Object.groupBy(edges, ({ source, target }) =>
    source === target ? "loops" : "others",
  );
  const byId = new Map(boxes.map((box) => [box.id, box]));
  for (const { source, label } of loops) {
    byId.get(source).margin = LOOP_REACH + measure(label ?? "");
  }
  const { rows, links, lanes } = layer(boxes, others);
  const size = place(rows, lanes);
  for (const { box, x, top, bottom } of rows.flat()) {
    if (box) Object.assign(box, { x: x - box.width / 2, y: (top + bottom - box.height) / 2 });
  }
  const loopWires = loops.map((edge) => loopWire(edge, byId.get(edge.source)));
  return { ...size, boxes, wires: [...wiresFor(links), ...loopWires] };
}
