/** Reads chat messages and their chunks, in LangChain's form or OpenAI's. */

const ROLES = new Map([
  ["ai", "assistant"],
  ["AIMessageChunk", "assistant"],
  ["human", "user"],
  ...["assistant", "user", "system", "tool"].map((role) => [role, role]),
]);

/** Undefined for an object that is no message. */
export function roleOf(value) {
  return "content" in value ? ROLES.get(value.role ?? value.type) : undefined;
}

/** A message's text so far, with a piece's content added, and its tool calls a line each. */
export function appendPiece(textSoFar, piece) {
  let text = textSoFar + textOf(piece.content);
  for (const { name, args } of toolCalls(piece)) {
    if (name) text += `${text ? "\n" : ""}→ ${name} `;
    text += args ?? "";
  }
  return text;
}

function textOf(content) {
  const blocks = [content].flat();
  return blocks.map((block) => (typeof block === "string" ? block : (block?.text ?? ""))).join("");
}

/** A chunk has pieces of calls, as text. A whole message has whole calls. */
function toolCalls({ tool_call_chunks, tool_calls }) {
  const listed = (calls) => (Array.isArray(calls) ? calls.filter(Boolean) : []);
  if (listed(tool_call_chunks).length) return listed(tool_call_chunks);
  return listed(tool_calls).map(({ name, args, function: called }) =>
    called ? { name: called.name, args: called.arguments } : { name, args: JSON.stringify(args) },
  );
}
