/** Pages are addressed as `#/section/id?query`, which works under any prefix and after a reload. */

export function href(section, id = "", query = {}) {
  return `#/${section}${id && `/${encodeURIComponent(id)}`}${queryString(query)}`;
}

export function currentRoute() {
  const { pathname, searchParams } = new URL(location.hash.slice(1) || "/", location.origin);
  const [, section, id = ""] = pathname.split("/");
  return { section, id: decodeURIComponent(id), query: Object.fromEntries(searchParams) };
}

export function openRun(run) {
  location.hash = href("runs", run.run_id);
}

/** Parameters that are absent or blank are left out. */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}
