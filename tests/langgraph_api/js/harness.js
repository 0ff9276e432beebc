// What the flows have in common: a page to mount hooks in, and ways to wait and to act on the server.

import { randomUUID } from "node:crypto";
import { Client } from "@langchain/langgraph-sdk";
import { JSDOM } from "jsdom";

const PATIENCE_MS = 45_000;

const { window } = new JSDOM("<!doctype html>", { url: "http://localhost/" });
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator;
// React looks for a page when it is loaded.
const { createElement, useEffect } = await import("react");
const { createRoot } = await import("react-dom/client");

export const say = (content) => ({ messages: [{ type: "human", content }] });

export const textOf = ({ content }) =>
  typeof content === "string" ? content : content.map((block) => block.text ?? "").join("");

/** One flow's view of the server. `ask` has the test that drives this process do something. */
export class Stage {
  #pages = new Set();

  constructor(apiUrl, ask) {
    this.apiUrl = apiUrl;
    this.client = new Client({ apiUrl, apiKey: null });
    this.ask = ask;
  }

  /** Holds a reply after "You said: " until it is opened. */
  gate() {
    const name = randomUUID();
    return {
      text: `slow ${name}`,
      reply: `You said: slow ${name}`,
      open: () => this.client.store.putItem(["gates"], name, {}),
      restartServer: (how) => this.ask({ restart: how, gate: name }),
    };
  }

  /** Mounts a component that calls `useHook`, and gives access to what that last returned. */
  async mount(useHook) {
    const root = createRoot(document.createElement("div"));
    const waiting = new Set();
    const page = {
      get texts() {
        return page.now.messages.map(textOf);
      },
      until: (check) =>
        new Promise((resolve, reject) => {
          const timer = setTimeout(() => reject(new Error(describe(page, check))), PATIENCE_MS);
          const look = () => {
            if (!page.now || !check(page.now)) return;
            clearTimeout(timer);
            waiting.delete(look);
            resolve(page.now);
          };
          waiting.add(look);
          look();
        }),
      shows: (...texts) => page.until(() => page.texts.join("|") === texts.join("|")),
      settles: (...texts) =>
        page.until((now) => !now.isLoading && page.texts.join("|") === texts.join("|")),
      unmount: () => this.#pages.delete(page) && root.unmount(),
    };
    function Probe() {
      const now = useHook();
      // Reading a field is what makes a hook subscribe to it.
      void [now.messages, now.values];
      // After the hook's own effects, which reset it on mounting.
      useEffect(() => {
        page.now = now;
        waiting.forEach((look) => look());
      });
      return null;
    }
    this.#pages.add(page);
    root.render(createElement(Probe));
    await page.until(() => true);
    return page;
  }

  /** The run's status, once it has ended. */
  async statusOf(threadId, runId) {
    await this.client.runs.join(threadId, runId);
    return (await this.client.runs.get(threadId, runId)).status;
  }

  close() {
    this.#pages.forEach((page) => page.unmount());
  }
}

function describe(page, check) {
  const { isLoading, error, interrupt } = page.now;
  const seen = JSON.stringify({ texts: page.texts, isLoading, error: String(error), interrupt });
  return `The hook never got to ${check}. It has ${seen}`;
}
