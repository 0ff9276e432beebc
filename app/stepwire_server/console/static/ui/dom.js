/** Builds elements. A string only ever becomes a text node or an attribute, never markup. */

const SVG = "http://www.w3.org/2000/svg";

/** `h("a#id.class", {href, onclick}, ...children)`. What is false or absent is left out. */
export function h(selector, attributes, ...children) {
  return build((tag) => document.createElement(tag), selector, attributes, children);
}

export function svg(selector, attributes, ...children) {
  return build((tag) => document.createElementNS(SVG, tag), selector, attributes, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isGiven));
  return element;
}

/** Leaves text that is already right alone, so that it stays selected and isn't read out again. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Makes a function that shows a list of items in `parent`. An item keeps its element for as long
 * as its key is the same, and with it the focus and whatever was typed there.
 */
export function keyedChildren(parent, render, keyOf = JSON.stringify) {
  let known = new Map();
  return (items) => {
    const entries = items.map((item) => {
      const key = keyOf(item);
      return [key, known.get(key) ?? render(item)];
    });
    const wanted = new Map(entries);
    for (const [key, element] of known) if (!wanted.has(key)) element.remove();
    let next = parent.firstChild;
    for (const element of wanted.values()) {
      if (element === next) next = next.nextSibling;
      else parent.insertBefore(element, next);
    }
    known = wanted;
  };
}

let lastId = 0;

export function newId() {
  return `id-${++lastId}`;
}

function build(create, selector, attributes = {}, children) {
  const [head, ...classes] = selector.split(".");
  const [tag, id] = head.split("#");
  const element = create(tag);
  if (id) element.id = id;
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (!isGiven(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

function isGiven(value) {
  return value !== undefined && value !== null && value !== false;
}
