/** Gives each cell of ordered rows the `x` of its centre, and its row's `top` and `bottom`. */

const BOX_GAP = 24;
const BEND_GAP = 20;
const ROW_GAP = { least: 40, most: 150, perWidth: 0.12 };
const SWEEPS = 12;

// How hard a neighbour pulls. Boxes line up with boxes, and long edges make way for them.
const PULL = { boxes: 1, bends: 0.002, mixed: 0.0005, none: 1e-6 };

/** Returns the size of the whole, whose corner is at the origin. */
export function place(rows, lanes) {
  for (const row of rows) settle(row, () => ({ x: 0, weight: 1 }));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const row of rows) settle(row, (cell) => pull(cell, cell.above));
    for (const row of rows.toReversed()) settle(row, (cell) => pull(cell, cell.below));
  }
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const row of rows) settle(row, (cell) => pull(cell, [...cell.above, ...cell.below]));
  }
  for (const lane of [...lanes, ...lanes.toReversed()]) straighten(lane, rows);
  return { width: alignLeft(rows), height: stack(rows) };
}

function halfWidth({ box }) {
  return box ? box.width / 2 + box.margin : 0;
}

function separation(left, right) {
  return halfWidth(left) + halfWidth(right) + (left.box && right.box ? BOX_GAP : BEND_GAP);
}

function pull(cell, neighbours) {
  let [sum, weight] = [cell.x * PULL.none, PULL.none];
  for (const { box, x } of neighbours) {
    const strength = box && cell.box ? PULL.boxes : box || cell.box ? PULL.mixed : PULL.bends;
    sum += x * strength;
    weight += strength;
  }
  return { x: sum / weight, weight };
}

/**
 * Moves a row's cells as near to where they want to be as their order and sizes allow. Cells that
 * would overlap are pooled into a block, which sits at the weighted mean of their wishes.
 */
function settle(row, wish) {
  const offsets = [];
  const blocks = [];
  row.forEach((cell, index) => {
    offsets.push(index ? offsets[index - 1] + separation(row[index - 1], cell) : 0);
    const { x, weight } = wish(cell);
    const block = { first: index, x: x - offsets[index], weight };
    while (blocks.at(-1)?.x > block.x) {
      const before = blocks.pop();
      const total = before.weight + block.weight;
      block.x = (before.x * before.weight + block.x * block.weight) / total;
      Object.assign(block, { first: before.first, weight: total });
    }
    blocks.push(block);
  });
  for (let index = row.length - 1; index >= 0; index--) {
    if (index < blocks.at(-1).first) blocks.pop();
    row[index].x = blocks.at(-1).x + offsets[index];
  }
}

/** Makes a lane one vertical line, if all its rows have room for that. */
function straighten(lane, rows) {
  let [least, most] = [-Infinity, Infinity];
  for (const cell of lane) {
    const row = rows[cell.row];
    const index = row.indexOf(cell);
    const [left, right] = [row[index - 1], row[index + 1]];
    if (left) least = Math.max(least, left.x + separation(left, cell));
    if (right) most = Math.min(most, right.x - separation(cell, right));
  }
  if (least > most) return;
  const mean = lane.reduce((sum, cell) => sum + cell.x, 0) / lane.length;
  for (const cell of lane) cell.x = Math.max(least, Math.min(mean, most));
}

function alignLeft(rows) {
  const left = Math.min(...rows.map(([first]) => first.x - halfWidth(first)));
  for (const cell of rows.flat()) cell.x = Math.round(cell.x - left);
  return Math.max(...rows.map((row) => row.at(-1).x + halfWidth(row.at(-1))));
}

/** Rows are further apart where edges travel far sideways, so that those stay distinct. */
function stack(rows) {
  let bottom = 0;
  for (const row of rows) {
    const spans = row.flatMap((cell) => [...cell.above].map(({ x }) => Math.abs(x - cell.x)));
    const widest = spans.reduce((most, span) => Math.max(most, span), 0);
    const gap = Math.min(ROW_GAP.least + widest * ROW_GAP.perWidth, ROW_GAP.most);
    const top = bottom && Math.round(bottom + gap);
    bottom = top + Math.max(...row.map(({ box }) => box?.height ?? 0));
    for (const cell of row) Object.assign(cell, { top, bottom });
  }
  return bottom;
}
