/** The console opens on the first graph. */

import { api } from "../api/client.js";
import { href } from "../routes.js";
import { h } from "../ui/dom.js";

export async function homePage({ signal }) {
  const [id] = await api.graphNames();
  if (!id) throw new Error("This server has no graphs.");
  if (!signal.aborted) location.replace(href("graphs", id));
  return h("div.page", {}, h("h1", {}, id));
}
