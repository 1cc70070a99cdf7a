import type { Check } from "../api/shapes.ts";
import { h, type Tree } from "../dom/tree.ts";
import { sentence } from "../wording.ts";
import { badge, checkState } from "./badges.ts";
import { withCode } from "./hints.ts";

export function checkList(checks: Check[]): Tree {
  const line = (check: Check) =>
    h(
      "li",
      h("div.spread", h("strong", check.name), badge(checkState(check))),
      check.detail && checkDetail(check.detail),
    );
  return h("ul.rows", checks.map(line));
}

/** The contract follows a problem with a line of advice. Any other line is left exactly as it is. */
export function checkDetail(detail: string): Tree {
  const line = (text: string) => (text.startsWith("  hint: ") ? withCode(sentence(text.trimStart())) : text);
  return h("p.verbatim.muted", detail.split(/(?<=\n)/).map(line));
}

export const unpassed = (checks: Check[]) => checks.filter((check) => check.result !== "pass");
