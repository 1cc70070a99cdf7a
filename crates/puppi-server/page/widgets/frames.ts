/** The frames that views put their content in. */

import { type Child, h, joined, type Tree } from "../dom/tree.ts";

export function heading(parts: {
  above?: Child;
  title: string;
  badges?: Child;
  description?: Child;
  facts?: Child[];
  actions?: Child;
}): Tree {
  return h(
    "header.heading",
    h(
      "div",
      parts.above && h("p.above", parts.above),
      h("div.title", h("h1", parts.title), parts.badges),
      parts.description && h("p", parts.description),
      parts.facts && h("p.muted", joined(parts.facts, " · ")),
    ),
    h("div.actions", parts.actions),
  );
}

export function card(title: string, aside: Child, ...content: Child[]): Tree {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), content);
}

export function figures(items: [label: string, value: Child][]): Tree {
  return h(
    "dl.figures",
    items.map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );
}
