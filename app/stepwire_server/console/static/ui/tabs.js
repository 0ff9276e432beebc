/** Tabs, switched by click or arrow key. Each is `{name, element}`. */

import { h, newId } from "./dom.js";

const MOVES = { ArrowLeft: -1, ArrowRight: 1 };

export function tabs(panels, first, onSelect) {
  const buttons = panels.map(({ name, element }, index) => {
    Object.assign(element, { id: newId(), role: "tabpanel", ariaLabel: name });
    const attributes = { role: "tab", "aria-controls": element.id, onclick: () => choose(index) };
    return h("button", attributes, name);
  });

  function show(chosen) {
    buttons.forEach((button, index) => {
      button.ariaSelected = String(index === chosen);
      button.tabIndex = index === chosen ? 0 : -1;
      panels[index].element.hidden = index !== chosen;
    });
  }

  function choose(index) {
    show(index);
    buttons[index].focus();
    onSelect(panels[index].name);
  }

  function onkeydown({ key, target }) {
    if (!MOVES[key]) return;
    choose((buttons.indexOf(target) + MOVES[key] + buttons.length) % buttons.length);
  }

  const named = panels.findIndex(({ name }) => name === first);
  show(Math.max(named, 0));
  return h(
    "section.card.tabs",
    {},
    h("div", { role: "tablist", onkeydown }, buttons),
    panels.map((panel) => panel.element),
  );
}
