/** Threads that wait for a person, answered in place. */

import { api } from "../api/client.js";
import { resumeForm, stopOf } from "../thread/resuming.js";
import { fill, h } from "../ui/dom.js";
import { listing } from "../ui/listing.js";
import { empty, fact, idLink, pageHeader, time } from "../ui/parts.js";

export async function inboxPage(route) {
  const cards = h("div.stack");
  const sent = h("p.note", { role: "status", tabindex: -1 });

  function onResumed({ thread_id, run_id }) {
    fill(sent, "Thread ", idLink("threads", thread_id), " goes on in run ", idLink("runs", run_id));
    // The card that has the focus is about to go.
    sent.focus({ preventScroll: true });
  }

  const below = await listing(route, cards, {
    load: () => api.threads({ status: "interrupted", cursor: route.query.cursor }),
    render: (thread) => card(thread, onResumed),
    keyOf: stopOf,
    none: empty("Nothing is waiting for an answer."),
  });
  const header = pageHeader("Inbox", { facts: "Threads that wait for a person" });
  return h("div.page.narrow", {}, header, sent, cards, below);
}

function card(thread, onResumed) {
  const facts = [fact("Thread", idLink("threads", thread.thread_id)), time(thread.updated_at)];
  return h(
    "article.card",
    { "aria-label": thread.thread_id },
    h("header", {}, h("h2.clipped", {}, thread.graph), h("div.facts", {}, facts)),
    h("div.padded", {}, resumeForm(thread, onResumed)),
  );
}
