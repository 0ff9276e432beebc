/** Runs and threads, newest first. */

import { api } from "../api/client.js";
import { href } from "../routes.js";
import { h } from "../ui/dom.js";
import { select } from "../ui/form.js";
import { runDuration } from "../ui/format.js";
import { table } from "../ui/listing.js";
import { badge, empty, graphLink, idLink, pageHeader, time } from "../ui/parts.js";

const PAGE_SIZE = 25;
const LATEST = 5;
const STOPPED = ["interrupted", "drained", "cancelled", "error"];
const RUN_STATUSES = ["pending", "running", "success", ...STOPPED];
const THREAD_STATUSES = ["busy", "idle", ...STOPPED];

const RUN_COLUMNS = {
  Run: (run) => idLink("runs", run.run_id),
  Status: (run) => badge(run.status),
  Graph: (run) => graphLink(run.graph),
  Thread: (run) => idLink("threads", run.thread_id),
  Created: (run) => time(run.created_at),
  Took: (run) => (run.ended_at ? runDuration(run) : ""),
};
const THREAD_COLUMNS = {
  Thread: (thread) => idLink("threads", thread.thread_id),
  Status: (thread) => badge(thread.status),
  Graph: (thread) => graphLink(thread.graph),
  "Latest run": (thread) => thread.run_id && idLink("runs", thread.run_id),
  Queued: (thread) => thread.queued || "",
  Updated: (thread) => time(thread.updated_at),
};

export function runsPage(route) {
  const load = () => api.runs({ ...route.query, limit: PAGE_SIZE });
  const rows = table(route, RUN_COLUMNS, { load, none: empty("No runs here yet.") });
  return listPage("Runs", route, RUN_STATUSES, rows);
}

export function threadsPage(route) {
  const load = () => api.threads({ ...route.query, limit: PAGE_SIZE });
  const rows = table(route, THREAD_COLUMNS, { load, none: empty("No threads here yet.") });
  return listPage("Threads", route, THREAD_STATUSES, rows);
}

/** A card with the few newest runs that match, and a link to the rest. */
export async function latestRuns({ signal }, filter) {
  const { Run, Status, Created, Took } = RUN_COLUMNS;
  const load = async () => ({ items: (await api.runs({ ...filter, limit: LATEST })).items });
  const rows = await table(
    { section: "runs", query: {}, signal },
    { Run, Status, Created, Took },
    { load, none: empty("No runs yet.") },
  );
  const all = h("a", { href: href("runs", "", filter) }, "All runs");
  return h("section.card", {}, h("header", {}, h("h2", {}, "Latest runs"), all), rows);
}

async function listPage(title, route, statuses, loading) {
  const [graphs, rows] = await Promise.all([api.graphNames(), loading]);
  const { thread_id } = route.query;
  const actions = [filter(route, "graph", graphs), filter(route, "status", statuses)];
  const facts = thread_id && ["Of thread", idLink("threads", thread_id)];
  return h("div.page", {}, pageHeader(title, { actions, facts }), h("section.card", {}, rows));
}

function filter({ section, query }, name, values) {
  function onchange({ target }) {
    location.hash = href(section, "", { ...query, cursor: null, [name]: target.value });
  }
  const choices = [["", `Any ${name}`], ...values.map((value) => [value, value])];
  return select(choices, { name, "aria-label": name, onchange }, query[name]);
}
