/** A run's `messages` events, with each message's tokens joined. */

import { appendPiece, roleOf } from "../api/messages.js";

export class Transcript {
  /** Each is `{role, node, text}`, and its text only ever grows. */
  messages = [];
  #byId = new Map();
  #lostTasks = new Set();

  add({ mode, payload }) {
    if (mode !== "messages" || !Array.isArray(payload)) return;
    const [piece, metadata] = payload;
    const task = metadata?.langgraph_checkpoint_ns;
    if (this.#lostTasks.delete(task)) {
      this.messages = this.messages.filter((message) => message.task !== task);
    }
    const key = `${task} ${piece.id}`;
    if (!this.#byId.has(key)) {
      const role = roleOf(piece) ?? "message";
      this.#byId.set(key, { role, task, node: metadata?.langgraph_node, text: "" });
      this.messages.push(this.#byId.get(key));
    }
    const message = this.#byId.get(key);
    message.text = appendPiece(message.text, piece);
  }

  /** A task that speaks again after a restart starts over, so what it said before gives way. */
  restart({ checkpoint_id }) {
    if (checkpoint_id === null) this.messages = [];
    this.#lostTasks = new Set(this.messages.map(({ task }) => task));
    this.#byId.clear();
  }
}
