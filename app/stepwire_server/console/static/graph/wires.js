/** Routes edges between placed boxes. A wire is an edge with an SVG `path` and a label's place. */

import { edgeKey } from "./names.js";

export const LOOP_REACH = 34;

const PORT_GAP = 18;
const CORNER = 14;
const ARROW_LENGTH = 7;

export function wiresFor(links) {
  const exits = ports(links, ({ chain }) => [chain[0], chain[1]]);
  const entries = ports(links, ({ chain }) => [chain.at(-1), chain.at(-2)]);
  const keys = new Set(links.map(({ edge }) => edgeKey(edge.source, edge.target)));
  return links.map((link) => {
    const { edge, upward } = link;
    const points = pointsOf(link, exits.get(link), entries.get(link));
    const [[fromX, fromY], [toX, toY]] = points.slice(1, 3);
    // Two edges that go there and back run side by side, and their labels go on the outside.
    const side = keys.has(edgeKey(edge.target, edge.source)) ? (upward ? 1 : -1) : 0;
    const anchor = ["end", "middle", "start"][side + 1];
    const labelAt = { x: (fromX + toX) / 2 + 6 * side, y: (fromY + toY) / 2, anchor };
    return { ...edge, path: pathThrough(points), labelAt };
  });
}

export function loopWire(edge, { x, y, width, height }) {
  const [side, middle] = [x + width, y + height / 2];
  return {
    ...edge,
    path: `M${side},${middle + 10}h14a10,10 0 0 0 0,-20h-14`,
    labelAt: { x: side + LOOP_REACH - 4, y: middle, anchor: "start" },
  };
}

/**
 * Where each link meets the box at one of its ends. `endOf` gives that box's cell and the next.
 * Ports are in the order of where they lead, and those that lead straight on stay in the middle.
 */
function ports(links, endOf) {
  const places = new Map();
  for (const [cell, own] of Map.groupBy(links, (link) => endOf(link)[0])) {
    const lean = (link) => endOf(link)[1].x - cell.x;
    own.sort((one, other) => lean(one) - lean(other) || one.upward - other.upward);
    const first = own.findIndex((link) => lean(link) === 0);
    const last = own.findLastIndex((link) => lean(link) === 0);
    const middle = first < 0 ? (own.length - 1) / 2 : (first + last) / 2;
    const furthest = Math.max(middle, own.length - 1 - middle);
    const gap = Math.min(PORT_GAP, (cell.box.width / 2 - CORNER) / furthest);
    own.forEach((link, index) => places.set(link, Math.round(cell.x + (index - middle) * gap)));
  }
  return places;
}

/** From source to target. A wire moves sideways only between rows, so it crosses no box. */
function pointsOf({ chain, top, bottom, upward }, exit, entry) {
  const points = [
    [exit, top.box.y + top.box.height],
    [exit, top.bottom],
    ...chain.slice(1, -1).flatMap((bend) => [
      [bend.x, bend.top],
      [bend.x, bend.bottom],
    ]),
    [entry, bottom.top],
    [entry, bottom.box.y],
  ];
  return upward ? points.reverse() : points;
}

/** Vertical lines, joined by curves that end in a straight piece for the arrowhead to sit on. */
function pathThrough(points) {
  const pieces = [`M${points[0]}`];
  points.slice(1).forEach(([x, y], index) => {
    const [lastX, lastY] = points[index];
    const bendEnd = y - ARROW_LENGTH * Math.sign(y - lastY);
    const middle = (lastY + bendEnd) / 2;
    if (x !== lastX) pieces.push(`C${lastX},${middle} ${x},${middle} ${x},${bendEnd}`);
    else if (pieces.at(-1).startsWith("V")) pieces.pop();
    pieces.push(`V${y}`);
  });
  return pieces.join("");
}
