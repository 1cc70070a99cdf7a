/** What stands in for content that is on its way, absent, or could not be had. */

import type { Failure } from "../api/http.ts";
import { type Live, refresh } from "../api/live.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { sentence } from "../wording.ts";
import { button } from "./buttons.ts";
import { hint, withCode } from "./hints.ts";
import { type IconName, icon } from "./icons.ts";

export function loaded<Value>({ value, failure }: Live<Value>, draw: (value: Value) => Child): Child {
  if (value !== undefined) return draw(value);
  if (!failure) return h("div.loading", { key: "loading", role: "status" }, icon("spinner"), "Loading");
  return h(
    "div.empty.bad",
    { key: "failure", role: "alert" },
    icon("alert"),
    h("h2", sentence(failure.message)),
    hint(failure.steps),
    failure.passing && button("undo", "Try again", refresh),
  );
}

export function empty(name: IconName, title: string, text: string, action?: Child): Tree {
  return h("div.empty.quiet", icon(name), h("h2", title), h("p", withCode(text)), action);
}

export function refusal(failure: Failure): Tree {
  return h(
    "div.callout.bad",
    { role: "alert", key: failure.message, mounted: (element) => element.scrollIntoView({ block: "nearest" }) },
    icon("alert"),
    h("div", h("p.verbatim", failure.message), hint(failure.steps)),
  );
}
