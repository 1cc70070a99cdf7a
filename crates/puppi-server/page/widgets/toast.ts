/** Says how a command went. */

import { redraw } from "../dom/redraw.ts";
import { h, type Tree } from "../dom/tree.ts";
import { icon } from "./icons.ts";

const LASTS = 7000;
let shown: { text: string } | undefined;

export function toast(text: string): void {
  const mine = { text };
  shown = mine;
  redraw();
  setTimeout(() => {
    if (shown === mine) shown = undefined;
    redraw();
  }, LASTS);
}

/** Always in the document, since a screen reader announces only changes to a region that it already knows. */
export function toasts(): Tree {
  return h("div.toasts", { "aria-live": "polite" }, shown && h("p.toast", icon("check"), shown.text));
}
