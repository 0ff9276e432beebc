"""The layout of graphs, measured on what the browser draws."""

import random
from itertools import combinations, pairwise

from playwright.sync_api import expect

from tests.console.helpers import TIMED, expect_nodes, press, visit, watch

# For each level of the drawing: its boxes, and points along each of its wires.
MEASURE = """async (graph) => {
  const { Drawing } = await import(document.querySelector("link[href$='/drawing.js']").href);
  const { element } = new Drawing(graph);
  document.querySelector("main").replaceChildren(element);
  while (!element.querySelector(".drawing[width]")) await new Promise(requestAnimationFrame);
  const levels = [...element.querySelectorAll(".drawing g:not(.box)")];
  return levels.map((level) => ({
    boxes: [...level.querySelectorAll(":scope > .box")].map((box) => {
      const { e: x, f: y } = box.transform.baseVal[0].matrix;
      const { width, height } = box.querySelector("rect").getBBox();
      return [x, y, x + width, y + height];
    }),
    wires: [...level.querySelectorAll(":scope > .wire")].map((wire) =>
      Array.from({ length: 21 }, (_, index) => {
        const { x, y } = wire.getPointAtLength((wire.getTotalLength() * index) / 20);
        return [x, y];
      }),
    ),
  }));
}"""

COUNT_ROWS = """async (graph) => {
  const { layout } = await import(document.querySelector("link[href$='/layout.js']").href);
  return new Set(layout(graph, () => 0).boxes.map(({ y }) => y)).size;
}"""


def random_graph(seed):
    """Cycles, loops, and nodes that nothing leads to."""
    chance = random.Random(seed)
    ids = ["__start__", *(f"{'n' * chance.randint(1, 20)}{n}" for n in range(3 * seed)), "__end__"]
    pairs = {(chance.choice(ids[:-1]), chance.choice(ids[1:])) for _ in range(5 * seed)}
    edges = [
        {"source": source, "target": target, "conditional": chance.random() < 0.5, "label": None}
        for source, target in sorted(pairs)
    ]
    return {"name": "random", "nodes": [{"id": id} for id in ids], "edges": edges}


def contains(box, point, margin):
    left, top, right, bottom = box
    x, y = point
    return left - margin < x < right + margin and top - margin < y < bottom + margin


def overlap(one, other):
    return all(one[axis] < other[axis + 2] and other[axis] < one[axis + 2] for axis in (0, 1))


def check_drawing(page, graph):
    levels = page.evaluate(MEASURE, graph)
    assert sum(len(level["wires"]) for level in levels) == len(graph["edges"])
    for level in levels:
        boxes = level["boxes"]
        assert not any(overlap(*pair) for pair in combinations(boxes, 2))
        for points in level["wires"]:
            for end in (points[0], points[-1]):
                assert any(contains(box, end, 1) for box in boxes)
            assert not any(contains(box, point, -1) for box in boxes for point in points)


def test_no_boxes_overlap_and_no_edge_crosses_one(page, server):
    visit(page, server, "graphs", "briefing")
    page.get_by_label("query").wait_for()
    for seed in range(12):
        check_drawing(page, random_graph(seed))
    check_drawing(page, server.get("/graphs/large_tangle", subgraphs=True))


def test_a_chain_may_be_longer_than_the_call_stack(page, server):
    ids = ["__start__", *map(str, range(20_000)), "__end__"]
    edges = [{"source": source, "target": target} for source, target in pairwise(ids)]
    visit(page, server, "inbox")
    assert (
        page.evaluate(COUNT_ROWS, {"nodes": [{"id": id} for id in ids], "edges": edges}) == 20_002
    )


def test_a_large_graph_opens_readable_and_can_be_seen_whole(page, server):
    visit(page, server, "graphs", "large_tangle")
    start, end = (page.locator(f"[data-node=__{name}__]") for name in ("start", "end"))
    expect(start).to_be_in_viewport()
    expect(end).not_to_be_in_viewport()
    assert page.locator("[data-node=n0]").bounding_box()["height"] > 24
    press(page, "Show the whole graph")
    expect(start).to_be_in_viewport()
    expect(end).to_be_in_viewport()


def test_the_view_goes_to_where_the_run_is(page, server):
    limit = {"recursion_limit": 1000}
    run = server.run("large_tangle", {}, config=limit, interrupt_before=["n200"], **TIMED)
    watch(page, server, run)
    expect_nodes(page, n199="done")
    expect(page.locator("[data-node=n199]")).to_be_in_viewport()
