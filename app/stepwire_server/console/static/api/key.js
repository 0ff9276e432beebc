/** The API key. It is asked for when the server wants one, and kept until the tab closes. */

import { h } from "../ui/dom.js";

// Services under different prefixes share an origin, but not their keys.
const ITEM = `stepwire.key:${location.pathname}`;

let asking = null;

export function storedKey() {
  return sessionStorage.getItem(ITEM);
}

export function forgetKey() {
  sessionStorage.removeItem(ITEM);
  location.reload();
}

/** Resolves once there is a new key to try. Requests that were refused together share a prompt. */
export async function replaceKey(refused) {
  if (storedKey() !== refused) return;
  asking ??= ask(refused !== null).then((key) => {
    sessionStorage.setItem(ITEM, key);
    asking = null;
  });
  await asking;
}

function ask(wasRefused) {
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: String.raw`\s*[!-~][ -~]*\s*`,
    title: "A key is made of ASCII characters.",
  });
  const form = h(
    "form.stack",
    { method: "dialog" },
    h("h2#key-title", {}, "This server needs a key"),
    h("p.muted", {}, "It stays in this tab, and is sent only to this server."),
    h("label.field", {}, h("span.label", {}, "API key"), input),
    wasRefused && h("p.problem", { role: "alert" }, "The server refused that key."),
    h("button.primary", {}, "Continue"),
  );
  const dialog = h("dialog", { "aria-labelledby": "key-title", closedby: "none" }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (!form.checkValidity()) return dialog.showModal();
      dialog.remove();
      resolve(input.value.trim());
    });
  });
}
