/** A thread: where it stands, and its history, or that of a subgraph in it. */

import { api } from "../api/client.js";
import { equal } from "../api/json.js";
import { namesIn } from "../graph/names.js";
import { href, openRun } from "../routes.js";
import { newRunLink } from "../run/start-form.js";
import { checkpointView } from "../thread/checkpoint.js";
import { isStopped, resumeNotice, stopOf } from "../thread/resuming.js";
import { h, keyedChildren } from "../ui/dom.js";
import { listing } from "../ui/listing.js";
import { badge, empty, fact, failure, graphLink, pageHeader, time } from "../ui/parts.js";
import { latestRuns } from "./lists.js";

export async function threadPage(route) {
  const { id, query } = route;
  const [top, notice] = [h("div.stack", { tabindex: -1 }), h("div.stack")];
  const showTop = keyedChildren(top, standing);
  const showNotice = keyedChildren(notice, (now) => resumeNotice(now, openRun), stopOf);
  const history = h("ol.history");
  let [thread, page] = [null, null];

  /** A history holds whole states, so it is read again only if the thread has moved. */
  async function load() {
    const current = await api.thread(id);
    const isSame = equal(current, thread);
    if (!isSame || (current.status === "busy" && (await isOutdated(page, id, query)))) {
      page = await loadHistory(id, query);
    }
    thread = current;
    showTop([thread]);
    showNotice(isStopped(thread) ? [thread] : []);
    return page;
  }

  function onEdited() {
    location.hash = href("threads", id, { ...query, cursor: null });
    top.focus();
  }

  const [below, runs] = await Promise.all([
    listing(route, history, {
      load,
      render: (item) => checkpointView(item, { id, graph: thread.graph, onEdited }),
      keyOf: ({ state }) => state.checkpoint_id,
      none: empty("No checkpoints yet."),
    }),
    latestRuns(route, { thread_id: id }),
  ]);
  const steps = h("section.stack", {}, historyHeading(id, query.ns), history, below);
  return h("div.page", {}, top, notice, h("div.with-aside", {}, steps, runs));
}

function standing(thread) {
  const { thread_id, graph, status, error, queued } = thread;
  const header = pageHeader(thread_id, {
    status: badge(status),
    facts: [
      graph && fact("Graph", graphLink(graph)),
      fact("Updated", time(thread.updated_at)),
      queued > 0 && fact("Queued runs", queued),
    ],
    actions: graph && newRunLink(graph, thread_id),
  });
  return h("div.stack", {}, header, error && failure(error));
}

function historyHeading(id, ns) {
  if (!ns) return h("h2", {}, "History");
  const back = h("a", { href: href("threads", id) }, "History");
  return h("h2", {}, back, ` › ${namesIn(ns.split("|")).join(" › ")}`);
}

/** A run adds checkpoints without a change to its thread. */
async function isOutdated({ items }, id, { ns, cursor }) {
  const [newest] = (await api.history(id, { ns, cursor, limit: 1 })).items;
  return newest?.checkpoint_id !== items[0]?.state.checkpoint_id;
}

/** Each checkpoint with its parent, which may be on another page. */
async function loadHistory(id, { ns, cursor }) {
  const { items: checkpoints, next_cursor } = await api.history(id, { ns, cursor });
  const known = new Map(checkpoints.map((state) => [state.checkpoint_id, state]));
  const items = checkpoints.map(async (state, index) => {
    const checkpoint_id = state.parent_checkpoint_id;
    const parent =
      checkpoint_id && (known.get(checkpoint_id) ?? (await api.state(id, { ns, checkpoint_id })));
    const previous = checkpoints[index + 1]?.checkpoint_id ?? checkpoint_id;
    return { state, parent, branches: Boolean(parent) && previous !== checkpoint_id };
  });
  return { items: await Promise.all(items), next_cursor };
}
