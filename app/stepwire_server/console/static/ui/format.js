/** Numbers, times and names, as people read them. */

const NUMBER = new Intl.NumberFormat("en");
const MOMENT = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

export const number = NUMBER.format;

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function moment(timestamp) {
  return MOMENT.format(new Date(timestamp));
}

export function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  if (milliseconds < 1) return "<1 ms";
  if (seconds < 1) return `${Math.floor(milliseconds)} ms`;
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** How long a run took, or has taken so far. */
export function runDuration({ started_at, ended_at }) {
  const end = ended_at ? Date.parse(ended_at) : Date.now();
  return started_at ? duration(end - Date.parse(started_at)) : "";
}

/** The service's ids begin with the time, so it is their end that tells them apart. */
export function shortId(id) {
  return UUID.test(id) ? id.slice(-8) : id;
}

/** The start of a text, up to `length` code units, and never half of a character. */
export function head(text, length) {
  return text.slice(0, text.codePointAt(length - 1) > 0xffff ? length - 1 : length);
}

export function clipped(text, length) {
  return text.length > length ? `${head(text, length - 1)}…` : text;
}

/** Each name once, as in "search ×3, rank". */
export function tally(names) {
  return [...Map.groupBy(names, (name) => name)]
    .map(([name, { length }]) => (length > 1 ? `${name} ×${number(length)}` : name))
    .join(", ");
}
