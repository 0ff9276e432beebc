/**
 * Sorts a directed graph into rows, so that its edges point down and seldom cross.
 *
 * A cell is a place in a row: a box, or a bend where a long edge passes. Each knows its neighbours
 * in the rows `above` and `below`. A link is an edge as a `chain` of cells from top to bottom.
 */

const ORDERING_SWEEPS = 6;

/** The search starts at the first box. Edges from a box to itself are not for this module. */
export function layer(boxes, edges) {
  const cells = new Map(boxes.map((box) => [box.id, newCell(0, box)]));
  const { links, visited, sorted } = breakCycles(cells, edges);
  rank(sorted, links);
  const rows = [];
  const add = (cell) => (rows[cell.row] ??= []).push(cell);
  visited.forEach(add);
  const lanes = chainLinks(links);
  for (const cell of new Set(links.flatMap(({ chain }) => chain.slice(1, -1)))) add(cell);
  order(rows);
  return { rows, links, lanes };
}

function newCell(row, box = null) {
  return { row, box, above: new Set(), below: new Set() };
}

/** An edge back to a box on the current path closes a cycle, and is laid out upside down. */
function breakCycles(cells, edges) {
  const leaving = Map.groupBy(edges, (edge) => cells.get(edge.source));
  const [visited, onPath, finished, links] = [new Set(), new Set(), [], []];

  function* visit(cell) {
    visited.add(cell);
    onPath.add(cell);
    for (const edge of leaving.get(cell) ?? []) {
      const target = cells.get(edge.target);
      const upward = onPath.has(target);
      links.push({ edge, upward, top: upward ? target : cell, bottom: upward ? cell : target });
      if (!visited.has(target)) yield target;
    }
    onPath.delete(cell);
    finished.push(cell);
  }

  // The path is kept here, since that of a long chain would overflow the call stack.
  for (const cell of cells.values()) {
    const path = visited.has(cell) ? [] : [visit(cell)];
    while (path.length) {
      const { done, value } = path.at(-1).next();
      if (done) path.pop();
      else path.push(visit(value));
    }
  }
  return { links, visited, sorted: finished.reverse() };
}

/** Each box goes just below the lowest of those that lead to it, and the end goes below all. */
function rank(sorted, links) {
  const arriving = Map.groupBy(links, (link) => link.bottom);
  const rowBelow = (cells) => cells.reduce((row, cell) => Math.max(row, cell.row + 1), 0);
  for (const cell of sorted) cell.row = rowBelow(arriving.get(cell)?.map(({ top }) => top) ?? []);
  const end = sorted.find((cell) => cell.box.isEnd);
  if (end) end.row = rowBelow(sorted.filter((cell) => cell !== end));
}

/**
 * Gives each link its chain, and returns the lanes: the runs of bends that long links follow.
 * Links of one kind share a lane at their busier end, so a hundred edges to the end make one line.
 */
function chainLinks(links) {
  const long = links.filter(({ top, bottom }) => bottom.row - top.row > 1);
  const fromTop = Map.groupBy(long, (link) => link.top);
  const toBottom = Map.groupBy(long, (link) => link.bottom);
  const lanes = new Map();
  for (const link of links) {
    const { top, bottom, upward, edge } = link;
    const hub = fromTop.get(top)?.length > toBottom.get(bottom)?.length ? top : bottom;
    const key = JSON.stringify([hub.box.id, hub === top, upward, edge.conditional]);
    const lane = lanes.get(key) ?? lanes.set(key, new Map()).get(key);
    link.chain = [top];
    for (let row = top.row + 1; row < bottom.row; row++) {
      link.chain.push(lane.get(row) ?? lane.set(row, newCell(row)).get(row));
    }
    link.chain.push(bottom);
    link.chain.slice(1).forEach((cell, index) => {
      link.chain[index].below.add(cell);
      cell.above.add(link.chain[index]);
    });
  }
  return [...lanes.values()].filter((lane) => lane.size).map((lane) => [...lane.values()]);
}

/** Sweeps down and up, sorting each row by where its cells' neighbours are on average. */
function order(rows) {
  const number = (row) => row.forEach((cell, index) => (cell.place = (index + 0.5) / row.length));
  rows.forEach(number);
  for (let sweep = 0; sweep <= ORDERING_SWEEPS; sweep++) {
    const [side, sequence] = sweep % 2 ? ["below", rows.toReversed()] : ["above", rows];
    for (const row of sequence) {
      for (const cell of row) {
        const places = [...cell[side]].map(({ place }) => place);
        if (places.length) cell.place = places.reduce((sum, place) => sum + place) / places.length;
      }
      number(row.sort((one, other) => one.place - other.place));
    }
  }
}
