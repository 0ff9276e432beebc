/** A graph: its drawing, a form to run it, and its latest runs. */

import { api } from "../api/client.js";
import { Drawing } from "../graph/drawing.js";
import { isInternal } from "../graph/names.js";
import { href } from "../routes.js";
import { startForm } from "../run/start-form.js";
import { h } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { fact, pageHeader } from "../ui/parts.js";
import { latestRuns } from "./lists.js";

export async function graphPage(route) {
  const { id, query } = route;
  const [graph, runs] = await Promise.all([api.graph(id), latestRuns(route, { graph: id })]);
  const nodes = graph.nodes.filter(({ name }) => !isInternal(name));
  return h(
    "div.page.filling",
    {},
    pageHeader(id, {
      facts: [h("span", {}, counted(nodes.length, "node")), fact("Engine", graph.engine)],
      actions: h("a.button", { href: href("threads", "", { graph: id }) }, "Threads"),
    }),
    h(
      "div.split",
      {},
      new Drawing(graph).element,
      h(
        "div.column",
        {},
        h("section.card.padded", {}, h("h2", {}, "New run"), startForm(graph, query)),
        runs,
      ),
    ),
  );
}
