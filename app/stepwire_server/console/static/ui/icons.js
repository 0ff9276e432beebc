/** Line icons on a grid of 16. They decorate a text, and never stand in for one. */

import { svg } from "./dom.js";

const PATHS = {
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  fork: "M4 2v12M4 10c0-4 8-1 8-6V2",
  graph: "M6 2h4v3.5H6zM2 10.5h4V14H2zM10 10.5h4V14h-4zM8 5.5V8M4 10.5V8h8v2.5",
  inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 2h3l1-2H14",
  key: "M7.5 8.5a3 3 0 1 0 .01.01zM7.5 8.5L13 3M11 5l2 2",
  minus: "M3.5 8h9",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  pencil: "M2.5 13.5l.8-3.3 7.7-7.7 2.5 2.5-7.7 7.7z",
  play: "M4.5 3l8.5 5-8.5 5z",
  plus: "M3.5 8h9M8 3.5v9",
  stop: "M4 4h8v8H4z",
  theme: "M8 2.5a5.5 5.5 0 1 0 .01 0zM8 2.5v11M8 6l3-2M8 9l4.8-3.2M8 12l5.3-3.5",
  threads: "M2.5 4h11M2.5 8h11M2.5 12h7",
};

export function icon(name) {
  const path = svg("path", { d: PATHS[name] });
  return svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, path);
}
