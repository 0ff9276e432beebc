// useStream from @langchain/langgraph-sdk/react.

import assert from "node:assert/strict";
import { useStream } from "@langchain/langgraph-sdk/react";
import { say } from "../harness.js";

async function open(stage, options = {}) {
  const threadId = options.threadId ?? (await stage.client.threads.create()).thread_id;
  const all = { apiUrl: stage.apiUrl, assistantId: "chat", threadId, throttle: false, ...options };
  const page = await stage.mount(() => useStream(all));
  await page.until((now) => !now.isThreadLoading);
  return Object.assign(page, { threadId });
}

async function openMidReply(stage, options) {
  const [page, gate] = [await open(stage, options), stage.gate()];
  page.now.submit(say(gate.text));
  await page.shows(gate.text, "You said: ");
  return [page, gate];
}

async function statuses(stage, { threadId }) {
  const runs = await stage.client.runs.list(threadId);
  return Promise.all(runs.reverse().map((run) => stage.statusOf(threadId, run.run_id)));
}

export async function chat(stage) {
  const page = await stage.mount(() => useStream({ apiUrl: stage.apiUrl, assistantId: "chat" }));
  const gate = stage.gate();
  page.now.submit(say(gate.text));
  assert.ok((await page.shows(gate.text, "You said: ")).isLoading);
  await gate.open();
  const { messages, values } = await page.settles(gate.text, gate.reply);
  assert.deepEqual([messages[0].type, messages[1].type, values.turns], ["human", "ai", 1]);
}

export async function approval(stage) {
  const first = await open(stage, { fetchStateHistory: true });
  await first.now.submit(say("refund"));
  await first.until((now) => now.interrupt && !now.isLoading);
  assert.deepEqual(first.now.messages[1].tool_calls[0].args, { order: "A1" });
  first.unmount();
  const page = await open(stage, { threadId: first.threadId, fetchStateHistory: true });
  const { interrupt } = await page.until((now) => now.interrupt);
  assert.deepEqual(interrupt.value, { approve: { order: "A1" } });
  assert.deepEqual(page.now.toolProgress, []); // Reading it makes the hook ask for `tools`.
  await page.now.submit(null, { command: { resume: "yes" } });
  const done = await page.settles("refund", "", "yes", "Refund: yes");
  assert.equal(done.interrupt, undefined);
  assert.equal(done.error, undefined);
}

export async function edit(stage) {
  const page = await open(stage, { fetchStateHistory: { limit: 100 } });
  const opening = ["one", "You said: one"];
  await page.now.submit(say("one"));
  await page.settles(...opening);
  await page.now.submit(say("two"));
  await page.settles(...opening, "two", "You said: two");
  const about = () => page.now.getMessagesMetadata(page.now.messages[2]);
  await page.now.submit(say("deux"), { checkpoint: about().firstSeenState.parent_checkpoint });
  await page.settles(...opening, "deux", "You said: deux");
  await page.until(() => about()?.branchOptions?.length === 2);
  page.now.setBranch(about().branchOptions.find((branch) => branch !== about().branch));
  await page.shows(...opening, "two", "You said: two");
}

export async function reload(stage) {
  const [before, gate] = await openMidReply(stage, { reconnectOnMount: true });
  before.unmount();
  const page = await open(stage, { threadId: before.threadId, reconnectOnMount: true });
  await page.until((now) => now.isLoading && page.texts[1] === "You said: ");
  await gate.open();
  await page.settles(gate.text, gate.reply);
}

export async function stop(stage) {
  // With reconnectOnMount the hook cancels the run. Without, it only drops the connection.
  for (const reconnectOnMount of [true, false]) {
    const [page] = await openMidReply(stage, { reconnectOnMount });
    await page.now.stop();
    assert.deepEqual(await statuses(stage, page), ["interrupted"]);
    assert.equal((await page.until((now) => !now.isLoading)).error, undefined);
  }
}

export async function doubleText(stage) {
  const [queued, gate] = await openMidReply(stage);
  queued.now.submit(say("two"));
  await gate.open();
  await queued.settles(gate.text, gate.reply, "two", "You said: two");

  const [page, held] = await openMidReply(stage);
  page.now.submit(say("two"), { multitaskStrategy: "interrupt" });
  assert.equal((await page.settles(held.text, "two", "You said: two")).error, undefined);
  assert.deepEqual(await statuses(stage, page), ["interrupted", "success"]);
}

async function acrossRestart(stage, how) {
  const [page, gate] = await openMidReply(stage);
  await gate.restartServer(how);
  const { values, error } = await page.settles(gate.text, gate.reply);
  assert.deepEqual([values.turns, error], [1, undefined]);
}

export const shutdown = (stage) => acrossRestart(stage, "shutdown");
export const crash = (stage) => acrossRestart(stage, "crash");

export async function failure(stage) {
  const first = await open(stage);
  first.now.submit(say("fail"));
  assert.match((await first.until((now) => now.error)).error.message, /model exploded/);
  const page = await open(stage, { threadId: first.threadId });
  const { error } = await page.until((now) => now.error);
  assert.match(error.message ?? error, /model exploded/);
}

export async function subgraph(stage) {
  const [page, gate] = [await open(stage, { assistantId: "desk" }), stage.gate()];
  page.now.submit(say(gate.text), { streamSubgraphs: true });
  await page.shows(gate.text, "You said: ");
  await gate.open();
  await page.settles(gate.text, gate.reply);
}
