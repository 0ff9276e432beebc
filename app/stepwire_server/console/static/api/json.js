/** JSON that keeps numbers as they were written: Python's integers outgrow JavaScript's. */

const LONG_NUMBER = /[:,[]-?\d{16}/;

/** Read the server's JSON. Only a text that may need it pays for the slower, exact parse. */
export function parse(text) {
  return LONG_NUMBER.test(text) ? parseExactly(text) : JSON.parse(text);
}

/** Read what will be sent to the server, where `1.0` has to stay a float too. */
export function parseExactly(text) {
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

export function isContainer(value) {
  return typeof value === "object" && value !== null && !JSON.isRawJSON(value);
}

export function isObject(value) {
  return isContainer(value) && !Array.isArray(value);
}

/** Whether two values are the same, whatever the order of their keys. */
export function equal(one, other) {
  if (one === other) return true;
  if (JSON.isRawJSON(one)) return one.rawJSON === other?.rawJSON;
  if (!isContainer(one) || !isContainer(other)) return false;
  const keys = Object.keys(one);
  return (
    Array.isArray(one) === Array.isArray(other) &&
    keys.length === Object.keys(other).length &&
    keys.every((key) => Object.hasOwn(other, key) && equal(one[key], other[key]))
  );
}

export function pretty(value) {
  return JSON.stringify(value, null, 2) ?? "";
}
