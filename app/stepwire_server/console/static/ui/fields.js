/**
 * Form fields for a JSON schema. A field is `{element, read, write}`. One that is left blank
 * reads as undefined, so that its key is not sent and the graph's own default applies.
 */

import { equal, isObject, parseExactly, pretty } from "../api/json.js";
import { h } from "./dom.js";
import { labelled, select } from "./form.js";

// A schema may refer to itself, so objects below this depth are typed as JSON.
const DEEPEST_GROUP = 3;

/** `place` is `{name, root, depth, optional}`, where `root` is the schema that holds `$defs`. */
export function fieldFor(given, place) {
  const schema = resolve(given, place.root);
  if (Object.keys(schema.properties ?? {}).length && place.depth < DEEPEST_GROUP) {
    return group(schema, place);
  }
  const { control, kind, decode, encode } = controlFor(schema, place);
  const ifBlank = schema.default == null ? "optional" : `default ${JSON.stringify(schema.default)}`;
  const hint = [schema.description, kind, place.optional && ifBlank].filter(Boolean);
  return {
    element: labelled(place.name, control, hint.join(" · ")),
    read() {
      try {
        return control.value.trim() ? decode(control.value) : undefined;
      } catch (error) {
        throw new Error(`${place.name}: ${error.message}`);
      }
    },
    write(value) {
      control.value = value === undefined ? "" : encode(value);
    },
  };
}

export function jsonField(name, description) {
  return fieldFor({ description }, { name, root: {}, depth: 0 });
}

/** Follows a reference, and takes "this or null" for "this". */
function resolve(schema, root) {
  const { $ref, anyOf, ...rest } = isObject(schema) ? schema : {};
  if ($ref) return { ...root.$defs?.[$ref.split("/").at(-1)], ...rest };
  const options = anyOf?.filter((option) => option.type !== "null");
  return options?.length === 1 ? { ...resolve(options[0], root), ...rest } : rest;
}

function group(schema, { name, root, depth }) {
  const fields = Object.entries(schema.properties).map(([key, property]) => {
    const optional = !schema.required?.includes(key);
    return [key, fieldFor(property, { name: key, root, depth: depth + 1, optional })];
  });
  const elements = fields.map(([, field]) => field.element);
  return {
    element: depth
      ? h("fieldset.stack", {}, h("legend", {}, name), elements)
      : h("div.stack", {}, elements),
    read() {
      const entries = fields.map(([key, field]) => [key, field.read()]);
      const given = entries.filter(([, value]) => value !== undefined);
      return given.length ? Object.fromEntries(given) : undefined;
    },
    write(value) {
      const given = new Map(Object.entries(value ?? {}));
      for (const [key, field] of fields) field.write(given.get(key));
    },
  };
}

function controlFor(schema, { name, root }) {
  if (schema.enum) return choice(schema.enum);
  if (schema.type === "boolean") return choice([true, false]);
  if (schema.type === "string") return prose();
  if (schema.type === "integer" || schema.type === "number") return numeric(schema.type);
  if (schema.type === "array" && resolve(schema.items, root).type === "string") return lines();
  if (schema.type === "array" && name === "messages") return userMessage();
  return json();
}

function choice(values) {
  const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return {
    control: select([["", ""], ...values.map((value, index) => [index, textOf(value)])]),
    decode: (index) => values[index],
    encode: (chosen) => values.findIndex((value) => equal(value, chosen)),
  };
}

function prose() {
  return { control: h("textarea.prose", { rows: 1 }), decode: String, encode: String };
}

function numeric(kind) {
  function decode(text) {
    const written = text
      .trim()
      .replace(/^\+/, "")
      .replace(/^(-?)\./, "$10.");
    if (!/^-?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(written)) {
      throw new Error("Give a number, such as 1200 or 0.5.");
    }
    return parseExactly(written.replace(/^(-?)0+(?=\d)/, "$1"));
  }
  return { control: h("input"), kind, decode, encode: pretty };
}

function lines() {
  return {
    control: h("textarea", { rows: 3 }),
    kind: "one on each line",
    decode: (text) => text.split("\n").filter((line) => line.trim()),
    encode: (items) => [items].flat().join("\n"),
  };
}

function userMessage() {
  return {
    ...prose(),
    kind: "sent as a message from the user",
    decode: (content) => [{ role: "user", content }],
    encode: (messages) => messages?.[0]?.content ?? "",
  };
}

function json() {
  const control = h("textarea.code", { rows: 3, spellcheck: "false", autocapitalize: "off" });
  return { control, kind: "JSON", decode: parseExactly, encode: pretty };
}
