import { h, type Tree } from "../dom/tree.ts";
import { type IconName, icon } from "./icons.ts";

export function button(name: IconName, label: string, click: () => void, look?: "primary"): Tree {
  return h("button.button", { key: label, type: "button", class: look, on: { click } }, icon(name), label);
}

export function iconButton(name: IconName, label: string, click: () => void): Tree {
  return h("button.icon-button", { type: "button", "aria-label": label, title: label, on: { click } }, icon(name));
}
