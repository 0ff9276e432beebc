// Runs flows for test_javascript.py: a line of JSON comes in for each, and one goes out at its end.

import { createInterface } from "node:readline";
import { Stage } from "./harness.js";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);
console.log = console.info = console.error;
process.on("unhandledRejection", (error) => console.error("Unhandled:", error));

async function ask(request) {
  send(request);
  await lines.next();
}

for await (const line of lines) {
  const { client, flow, url } = JSON.parse(line);
  const stage = new Stage(url, ask);
  try {
    await (await import(`./flows/${client}.js`))[flow](stage);
    send({ failure: null });
  } catch (error) {
    send({ failure: error.stack ?? String(error) });
  } finally {
    stage.close();
  }
}
process.exit();
