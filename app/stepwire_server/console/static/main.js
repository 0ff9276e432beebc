/** Shows the page that the address names. A page lives until its signal is aborted. */

import { graphPage } from "./pages/graph.js";
import { homePage } from "./pages/home.js";
import { inboxPage } from "./pages/inbox.js";
import { runsPage, threadsPage } from "./pages/lists.js";
import { runPage } from "./pages/run.js";
import { threadPage } from "./pages/thread.js";
import { currentRoute } from "./routes.js";
import { sidebar } from "./sidebar.js";
import { h } from "./ui/dom.js";
import { empty, pageHeader } from "./ui/parts.js";

const COLLECTIONS = new Map([
  ["", homePage],
  ["inbox", inboxPage],
  ["runs", runsPage],
  ["threads", threadsPage],
]);
const ITEMS = new Map([
  ["graphs", graphPage],
  ["runs", runPage],
  ["threads", threadPage],
]);

const main = h("main", { tabindex: -1 });
let visit = null;

async function render(signal) {
  try {
    const route = currentRoute();
    const page = (route.id ? ITEMS : COLLECTIONS).get(route.section);
    if (!page) throw new Error("The console has no page at this address.");
    return await page({ ...route, signal });
  } catch (error) {
    return h("div.page", {}, pageHeader("Nothing to show"), empty(error.message));
  }
}

async function show() {
  visit?.abort();
  const { signal } = (visit = new AbortController());
  const page = await render(signal);
  if (signal.aborted) return;
  const focusedName = main.contains(document.activeElement) && document.activeElement.name;
  main.replaceChildren(page);
  main.scrollTop = 0;
  document.title = `${page.querySelector("h1").textContent} · Stepwire`;
  // A filter that reloads its page keeps the focus.
  ((focusedName && page.querySelector(`select[name=${focusedName}]`)) || main).focus();
}

document.body.append(sidebar(), main);
addEventListener("hashchange", show);
show();
