// The client of @langchain/langgraph-sdk.

import assert from "node:assert/strict";
import { say, textOf } from "../harness.js";

const streamMode = ["messages-tuple", "values"];

async function collect(stream, onPart = () => {}) {
  const parts = [];
  for await (const part of stream) {
    parts.push(part);
    await onPart(part);
  }
  return parts;
}

const named = (parts, event) => parts.filter((part) => part.event === event);
const tokens = (parts) => named(parts, "messages").map(({ data }) => textOf(data[0]));
const lastTexts = (parts) => named(parts, "values").at(-1).data.messages.map(textOf);
const isMidReply = ({ event, data }) => event === "messages" && data[0].content === "said: ";
const newThread = async (client) => (await client.threads.create()).thread_id;

export async function chat({ client }) {
  const thread = await newThread(client);
  const parts = await collect(client.runs.stream(thread, "chat", { input: say("hi"), streamMode }));
  assert.deepEqual(tokens(parts).filter(Boolean), ["You ", "said: ", "hi"]);
  assert.deepEqual(lastTexts(parts), ["hi", "You said: hi"]);
  const { messages } = await client.runs.wait(null, "chat", { input: say("ho") });
  assert.deepEqual(
    messages.map((message) => message.type),
    ["human", "ai"],
  );
}

export async function approval({ client }) {
  const thread = await newThread(client);
  const paused = await client.runs.wait(thread, "chat", { input: say("refund") });
  assert.deepEqual(paused.__interrupt__[0].value, { approve: { order: "A1" } });
  const command = { resume: { [paused.__interrupt__[0].id]: "yes" } };
  const done = await client.runs.wait(thread, "chat", { command });
  assert.equal(done.messages.at(-1).content, "Refund: yes");
  await assert.rejects(client.runs.wait(thread, "chat", { command }), /already answered/);
}

export async function edit({ client }) {
  const thread = await newThread(client);
  await client.runs.wait(thread, "chat", { input: say("one") });
  const { checkpoint } = await client.threads.getState(thread);
  await client.runs.wait(thread, "chat", { input: say("two") });
  const { messages } = await client.runs.wait(thread, "chat", {
    input: say("deux"),
    checkpointId: checkpoint.checkpoint_id,
  });
  assert.deepEqual(messages.map(textOf), ["one", "You said: one", "deux", "You said: deux"]);
  const history = await client.threads.getHistory(thread, { limit: 100 });
  const branches = history.filter(
    (state) => state.parent_checkpoint?.checkpoint_id === checkpoint.checkpoint_id,
  );
  assert.equal(branches.length, 2);
}

export async function reload(stage) {
  const [{ client }, gate] = [stage, stage.gate()];
  let runId, lastEventId;
  for await (const part of client.runs.stream(null, "chat", { input: say(gate.text), streamMode })) {
    runId ??= part.data.run_id;
    lastEventId = part.id;
    if (isMidReply(part)) break;
  }
  await gate.open();
  const rest = await collect(client.runs.joinStream(null, runId, { lastEventId }));
  assert.equal(tokens(rest).join(""), gate.text);
  const all = await collect(client.runs.joinStream(null, runId, { lastEventId: "-1" }));
  assert.equal(tokens(all).join(""), gate.reply);
}

export async function stop(stage) {
  const [{ client }, gate] = [stage, stage.gate()];
  const thread = await newThread(client);
  let runId;
  const stream = client.runs.stream(thread, "chat", { input: say(gate.text), streamMode });
  const parts = await collect(stream, async (part) => {
    runId ??= part.data.run_id;
    if (isMidReply(part)) await client.runs.cancel(thread, runId, true);
  });
  assert.equal(parts.at(-1).event, "error");
  assert.equal(parts.at(-1).data.error, "RunCancelled");
  assert.equal((await client.runs.get(thread, runId)).status, "interrupted");
}

export async function doubleText(stage) {
  const [{ client }, gate] = [stage, stage.gate()];
  const thread = await newThread(client);
  const first = await client.runs.create(thread, "chat", { input: say(gate.text) });
  const second = (multitaskStrategy) =>
    client.runs.wait(thread, "chat", { input: say("two"), multitaskStrategy });
  await assert.rejects(second("reject"), /409/);
  assert.deepEqual((await second("rollback")).messages.map(textOf), ["two", "You said: two"]);
  assert.equal(await stage.statusOf(thread, first.run_id), "interrupted");
}

async function acrossRestart(stage, how) {
  const [{ client }, gate] = [stage, stage.gate()];
  const thread = await newThread(client);
  let restart;
  const stream = client.runs.stream(thread, "chat", { input: say(gate.text), streamMode });
  const parts = await collect(stream, async (part) => {
    if (isMidReply(part)) await (restart ??= gate.restartServer(how));
  });
  assert.deepEqual(lastTexts(parts), [gate.text, gate.reply]);
  assert.equal(named(parts, "values").at(-1).data.turns, 1);
  const attempts = named(parts, "metadata");
  assert.equal(attempts.length, how === "crash" ? 2 : 1);
  assert.equal(tokens(parts.slice(parts.indexOf(attempts.at(-1)))).join(""), gate.reply);
}

export const shutdown = (stage) => acrossRestart(stage, "shutdown");
export const crash = (stage) => acrossRestart(stage, "crash");

export async function failure({ client }) {
  await assert.rejects(client.runs.wait(null, "chat", { input: say("fail") }), /model exploded/);
}

export async function subgraph({ client }) {
  const thread = client.threads.stream({ assistantId: "desk" });
  try {
    await thread.run.start({ input: say("hi") });
    for await (const inner of thread.subgraphs) {
      assert.equal(inner.name, "inner");
      break;
    }
    assert.deepEqual((await thread.output).messages.map(textOf), ["hi", "You said: hi"]);
  } finally {
    await thread.close();
  }
}
