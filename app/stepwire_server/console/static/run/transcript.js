/** A run's `messages` events, with each message's tokens joined. */

const ROLES = { ai: "assistant", AIMessageChunk: "assistant", human: "user" };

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
      const kind = piece.role ?? piece.type;
      const role = Object.hasOwn(ROLES, kind) ? ROLES[kind] : String(kind);
      this.#byId.set(key, { role, task, node: metadata?.langgraph_node, text: "" });
      this.messages.push(this.#byId.get(key));
    }
    const message = this.#byId.get(key);
    message.text += textOf(piece.content);
    for (const { name, args } of toolCalls(piece)) {
      if (name) message.text += `${message.text ? "\n" : ""}→ ${name} `;
      message.text += args ?? "";
    }
  }

  /** A task that speaks again after a restart starts over, so what it said before gives way. */
  restart({ checkpoint_id }) {
    if (checkpoint_id === null) this.messages = [];
    this.#lostTasks = new Set(this.messages.map(({ task }) => task));
    this.#byId.clear();
  }
}

function textOf(content) {
  if (!Array.isArray(content)) return typeof content === "string" ? content : "";
  return content.map((block) => (typeof block === "string" ? block : (block?.text ?? ""))).join("");
}

/** A chunk has pieces of calls as text. A whole message has whole calls. */
function toolCalls({ tool_call_chunks, tool_calls }) {
  if (tool_call_chunks?.length) return tool_call_chunks;
  return (tool_calls ?? []).map(({ name, args, function: called }) =>
    called ? { name: called.name, args: called.arguments } : { name, args: JSON.stringify(args) },
  );
}
