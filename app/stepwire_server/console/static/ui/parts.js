/** Small pieces that several pages share. */

import { href } from "../routes.js";
import { fill, h } from "./dom.js";
import { moment, shortId } from "./format.js";

export function pageHeader(title, { status, facts, actions } = {}) {
  return h(
    "header.page-header",
    {},
    h("div.heading", {}, h("h1.clipped", {}, title), status),
    h("div.actions", {}, actions),
    facts && h("div.facts", {}, facts),
  );
}

export function fact(name, value) {
  return h("span.clipped", {}, h("span.muted", {}, name), " ", value);
}

export function badge(status) {
  return h("span.badge", { "data-status": status }, status);
}

export function empty(...text) {
  return h("p.empty", {}, text);
}

export function idLink(section, id) {
  return h("a.id", { href: href(section, id), title: id }, shortId(id));
}

export function graphLink(name) {
  return name && h("a", { href: href("graphs", name) }, name);
}

export function time(timestamp) {
  return h("time", { datetime: timestamp, title: timestamp }, moment(timestamp));
}

export function failure({ type, message, node }) {
  return h(
    "section.notice",
    { "data-status": "error", role: "alert" },
    h("h2", {}, node ? ["Failed in ", h("code", {}, node)] : "Failed"),
    h("pre.text", { tabindex: 0 }, `${type}: ${message}`),
  );
}

/** Stands for the element that `loading` resolves to, or else says why there is none. */
export function awaited(loading) {
  const element = h("div");
  loading.then(
    (content) => fill(element, content),
    (error) => fill(element, h("p.problem", {}, error.message)),
  );
  return element;
}

export function disclosure(summary, render) {
  const details = h("details", {}, h("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(render()), { once: true });
  return details;
}
