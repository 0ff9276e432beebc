// useStream from @langchain/react.

import assert from "node:assert/strict";
import { useMessageMetadata, useStream } from "@langchain/react";
import { say } from "../harness.js";

async function open(stage, options = {}) {
  const page = await stage.mount(() => {
    const stream = useStream({ apiUrl: stage.apiUrl, assistantId: "chat", ...options });
    const lastAsked = stream.messages.findLast((message) => message.type === "human");
    return { ...stream, editPoint: useMessageMetadata(stream, lastAsked?.id)?.parentCheckpointId };
  });
  await page.now.hydrationPromise;
  return page;
}

async function openMidReply(stage) {
  const [page, gate] = [await open(stage), stage.gate()];
  page.now.submit(say(gate.text));
  await page.shows(gate.text, "You said: ");
  return [page, gate];
}

function reopen(stage, page) {
  page.unmount();
  return open(stage, { threadId: page.now.threadId });
}

async function statuses(stage, { now: { threadId } }) {
  const runs = await stage.client.runs.list(threadId);
  return Promise.all(runs.reverse().map((run) => stage.statusOf(threadId, run.run_id)));
}

export async function chat(stage) {
  const [page, gate] = await openMidReply(stage);
  assert.ok(page.now.isLoading);
  await gate.open();
  await page.settles(gate.text, gate.reply);
  await page.until((now) => now.values.turns === 1); // The run's end comes on another stream.

  // After a reload, the replay of the last run must not be taken for the end of the next.
  const [again, held] = [await reopen(stage, page), stage.gate()];
  await again.settles(gate.text, gate.reply);
  again.now.submit(say(held.text));
  assert.ok((await again.shows(gate.text, gate.reply, held.text, "You said: ")).isLoading);
  await held.open();
  await again.settles(gate.text, gate.reply, held.text, held.reply);
  const { values } = await stage.client.threads.getState(again.now.threadId);
  assert.equal(values.messages.at(-1).content, held.reply);
}

export async function approval(stage) {
  for (const reloads of [false, true]) {
    let page = await open(stage);
    await page.now.submit(say("refund"));
    await page.until((now) => now.interrupt && !now.isLoading);
    page = reloads ? await reopen(stage, page) : page;
    const { interrupt, messages } = await page.until((now) => now.interrupt && now.messages[1]);
    assert.deepEqual(interrupt.value, { approve: { order: "A1" } });
    assert.deepEqual(messages[1].tool_calls[0].args, { order: "A1" });
    await page.now.respond("yes", reloads ? { interruptId: interrupt.id } : undefined);
    await page.settles("refund", "", "yes", "Refund: yes");
    await page.until((now) => !now.interrupt && now.toolCalls[0]?.status === "finished");
  }
}

export async function edit(stage) {
  const page = await open(stage);
  const opening = ["one", "You said: one"];
  await page.now.submit(say("one"));
  await page.settles(...opening);
  await page.now.submit(say("two"));
  await page.settles(...opening, "two", "You said: two");
  const { editPoint } = await page.until((now) => now.editPoint);
  const gate = stage.gate();
  page.now.submit(say(gate.text), { forkFrom: editPoint });
  await page.shows(...opening, gate.text, "You said: ");
  await gate.open();
  await page.settles(...opening, gate.text, gate.reply);
  await (await reopen(stage, page)).settles(...opening, gate.text, gate.reply);
}

export async function reload(stage) {
  const [before, gate] = await openMidReply(stage);
  const page = await reopen(stage, before);
  await page.until((now) => now.isLoading && page.texts[1] === "You said: ");
  await gate.open();
  await page.settles(gate.text, gate.reply);
}

export async function stop(stage) {
  const [page, gate] = await openMidReply(stage);
  await page.now.stop();
  assert.deepEqual(await statuses(stage, page), ["interrupted"]);
  assert.equal((await page.settles(gate.text, "You said: ")).error, undefined);
}

export async function doubleText(stage) {
  const [queued, gate] = await openMidReply(stage);
  queued.now.submit(say("two"), { multitaskStrategy: "enqueue" });
  await gate.open();
  await queued.settles(gate.text, gate.reply, "two", "You said: two");

  const [page] = await openMidReply(stage);
  page.now.submit(say("two"), { multitaskStrategy: "rollback" });
  assert.equal((await page.settles("two", "You said: two")).error, undefined);
  assert.deepEqual(await statuses(stage, page), ["interrupted", "success"]);
}

async function acrossRestart(stage, how) {
  const [page, gate] = await openMidReply(stage);
  await gate.restartServer(how);
  const { values, error } = await page.until((now) => now.values.turns && !now.isLoading);
  assert.deepEqual([values.turns, error], [1, undefined]);
  // Tokens that a crash kept from being stored may stay on show, after the others.
  assert.deepEqual(page.texts.slice(0, how === "crash" ? 2 : undefined), [gate.text, gate.reply]);
}

export const shutdown = (stage) => acrossRestart(stage, "shutdown");
export const crash = (stage) => acrossRestart(stage, "crash");

export async function failure(stage) {
  const first = await open(stage);
  first.now.submit(say("fail"));
  assert.match((await first.until((now) => now.error)).error.message, /model exploded/);
  await first.now.submit(say("again"));
  await first.settles("fail", "again", "You said: again");
}

export async function subgraph(stage) {
  const page = await open(stage, { assistantId: "desk" });
  await page.now.submit(say("hi"));
  await page.settles("hi", "You said: hi");
  await page.until((now) => now.subgraphsByNode.get("inner")?.[0].status === "complete");
}
