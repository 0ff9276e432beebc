/** How the API names the parts of a graph. A node in a subgraph has the id `outer:inner`. */

export const START = "__start__";
export const END = "__end__";

export function isInternal(name) {
  return /^__.+__$/.test(name);
}

/** A namespace has `node:task_id` for each subgraph, and a number where a task calls several. */
export function namesIn(ns) {
  return ns.filter((part) => part.includes(":")).map((part) => part.split(":")[0]);
}

export function edgeKey(source, target) {
  return JSON.stringify([source, target]);
}
