/** The navigation, with the size of the inbox, and the reader's own settings. */

import { api, changes } from "./api/client.js";
import { forgetKey, storedKey } from "./api/key.js";
import { href } from "./routes.js";
import { fill, h } from "./ui/dom.js";
import { icon } from "./ui/icons.js";
import { poll } from "./ui/time.js";

const MOST_COUNTED = 99;
const THEMES = ["auto", "light", "dark"];
const THEME = "stepwire.theme";

export function sidebar() {
  const count = h("span.count");
  const graphs = h("div.graphs");
  const forget = h("button.quiet", { hidden: true, onclick: forgetKey }, icon("key"), "Forget key");
  const nav = h(
    "nav",
    { "aria-label": "Console" },
    h("a.brand", { href: href("") }, h("img", { src: "console/icon.svg", alt: "" }), "Stepwire"),
    h("a", { href: href("inbox") }, icon("inbox"), "Inbox", count),
    h("a", { href: href("runs") }, icon("play"), "Runs"),
    h("a", { href: href("threads") }, icon("threads"), "Threads"),
    h("h2", {}, "Graphs"),
    graphs,
    h("div.settings", {}, forget, themeButton()),
  );

  async function refresh() {
    const { threads, next_cursor } = await api.threads({
      status: "interrupted",
      limit: MOST_COUNTED,
    });
    count.textContent = next_cursor ? `${MOST_COUNTED}+` : threads.length || "";
    forget.hidden = !storedKey();
    if (!graphs.hasChildNodes()) fill(graphs, (await api.graphNames()).map(graphLink));
    markCurrent(nav);
  }

  const hurry = poll(refresh, { seconds: 5, now: true });
  changes.addEventListener("change", hurry);
  addEventListener("hashchange", hurry);
  addEventListener("hashchange", () => markCurrent(nav));
  return nav;
}

function graphLink(name) {
  return h("a", { href: href("graphs", name) }, icon("graph"), h("span.clipped", {}, name));
}

function markCurrent(nav) {
  const here = `${location.hash.split("?")[0]}/`;
  for (const link of nav.querySelectorAll("a")) {
    link.ariaCurrent = here.startsWith(`${link.hash}/`) ? "page" : null;
  }
}

function themeButton() {
  const button = h("button.quiet", { onclick: next });
  const { dataset } = document.documentElement;

  function apply(theme) {
    dataset.theme = theme;
    fill(button, icon("theme"), `Theme: ${theme}`);
  }

  function next() {
    apply(THEMES[(THEMES.indexOf(dataset.theme) + 1) % THEMES.length]);
    localStorage.setItem(THEME, dataset.theme);
  }

  apply(localStorage.getItem(THEME) ?? THEMES[0]);
  return button;
}
