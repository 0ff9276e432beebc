/** A run's messages as text, growing token by token. */

import { h, keyedChildren } from "../ui/dom.js";
import { head } from "../ui/format.js";
import { empty } from "../ui/parts.js";

const MESSAGES_AT_ONCE = 100;

// A browser lays out the whole of a block that grows, so a long text is cut into several: at the
// end of a line where there is one, or else anywhere.
const BLOCK = { least: 2000, most: 10_000 };

export function messagesView(live) {
  let most = MESSAGES_AT_ONCE;
  const written = new WeakMap();
  const list = h("div.stack");
  const showMessages = keyedChildren(list, render, (message) => message);
  const earlier = h("button", { onclick: showEarlier }, "Show earlier messages");
  const none = empty(
    live.run.stream_mode.includes("messages")
      ? "No messages. A model's tokens appear here as it writes them."
      : "This run doesn't record messages.",
  );
  const element = h("div.panel.scrolling.messages", { tabindex: 0 }, earlier, list, none);

  function render(message) {
    const body = h("div.body", {}, h("p.text"));
    written.set(message, { body, length: 0 });
    const { role, node } = message;
    const heading = h("header", {}, h("strong", {}, role), h("span.muted", {}, node));
    return h("article.message", { "data-role": role }, heading, body);
  }

  function showEarlier() {
    most += MESSAGES_AT_ONCE;
    update();
  }

  function update() {
    const { messages } = live.transcript;
    const wasAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    const shown = messages.slice(-most);
    earlier.hidden = messages.length <= most;
    none.hidden = messages.length > 0;
    showMessages(shown);
    for (const message of shown) {
      const state = written.get(message);
      appendText(state.body, message.text.slice(state.length));
      state.length = message.text.length;
    }
    if (wasAtEnd && live.isWatched) element.scrollTop = element.scrollHeight;
  }

  return { name: "Messages", element, update };
}

function appendText(body, text) {
  for (let rest = text; rest;) {
    const block = body.lastChild;
    const used = block.textContent.length;
    const fitting = head(rest, BLOCK.most - used);
    const lineEnd = fitting.indexOf("\n", BLOCK.least - used) + 1;
    const isFull = fitting.length < rest.length;
    const length = lineEnd || (isFull && fitting.lastIndexOf(" ") + 1) || fitting.length;
    block.append(rest.slice(0, length));
    block.normalize();
    rest = rest.slice(length);
    if (lineEnd || isFull) body.append(h("p.text"));
  }
}
