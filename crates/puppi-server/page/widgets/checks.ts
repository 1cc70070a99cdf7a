import type { Check } from "../api/shapes.ts";
import { h, type Tree } from "../dom/tree.ts";
import { badge, checkState } from "./badges.ts";

export function checkList(checks: Check[]): Tree {
  const line = (check: Check) =>
    h(
      "li",
      h("div.spread", h("strong", check.name), badge(checkState(check))),
      check.detail && h("p.verbatim.muted", check.detail),
    );
  return h("ul.rows", checks.map(line));
}

export const unpassed = (checks: Check[]) => checks.filter((check) => check.result !== "pass");
