/** The navigation, with the size of the inbox, any trouble with the server, and the reader's own settings. */

import { api, onChange } from "./api/client.js";
import { forgetKey, storedKey } from "./api/key.js";
import { href } from "./routes.js";
import { fill, h, keyedChildren, setText } from "./ui/dom.js";
import { icon } from "./ui/icons.js";
import { poll } from "./ui/pacing.js";

const LOGO = new URL("icon.svg", import.meta.url);
const REFRESH_SECONDS = 5;
const MOST_COUNTED = 99;
const THEMES = ["auto", "light", "dark"];
const THEME = "stepwire.theme";

export function sidebar() {
  const count = h("span.count");
  const graphs = h("div.graphs");
  const showGraphs = keyedChildren(graphs, graphEntry);
  // Pages keep what they show while the server is away, so it is said here that it may be stale.
  const trouble = h("p.note", { "aria-live": "polite", "data-status": "interrupted" });
  const forget = h("button.quiet", { hidden: true, onclick: forgetKey }, icon("key"), "Forget key");
  const nav = h(
    "nav",
    { "aria-label": "Console" },
    h("a.brand", { href: href("") }, h("img", { src: LOGO, alt: "" }), "Stepwire"),
    h("a", { href: href("inbox") }, icon("inbox"), "Inbox", count),
    h("a", { href: href("runs") }, icon("play"), "Runs"),
    h("a", { href: href("threads") }, icon("threads"), "Threads"),
    h("h2", {}, "Graphs"),
    graphs,
    trouble,
    h("div.settings", {}, forget, themeButton()),
  );

  async function refreshInbox() {
    const { items, next_cursor } = await api
      .threads({ status: "interrupted", limit: MOST_COUNTED })
      .catch((error) => {
        setText(trouble, error.message);
        throw error;
      });
    setText(trouble, "");
    count.textContent = next_cursor ? `${MOST_COUNTED}+` : items.length || "";
    forget.hidden = !storedKey();
  }

  /** A server that has restarted may have other graphs. */
  async function refreshGraphs() {
    showGraphs(await api.graphNames());
    markCurrent(nav);
  }

  const hurry = poll(refreshInbox, { seconds: REFRESH_SECONDS, now: true });
  poll(refreshGraphs, { seconds: REFRESH_SECONDS, now: true });
  onChange(hurry);
  addEventListener("hashchange", hurry);
  addEventListener("hashchange", () => markCurrent(nav));
  return nav;
}

function graphEntry(name) {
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
