/** The writes that await a decision. */

import * as queries from "../api/queries.ts";
import type { Case } from "../api/shapes.ts";
import { h, type Tree } from "../dom/tree.ts";
import { badge, toneOf } from "../widgets/badges.ts";
import { assetAddress } from "../widgets/links.ts";
import { empty, loaded } from "../widgets/notices.ts";
import { paged } from "../widgets/pager.ts";
import { ago } from "../widgets/time.ts";
import { count, listed, number } from "../wording.ts";

export function inbox(): Tree {
  const cases = queries.inbox();
  return h(
    "section.inbox",
    { "aria-label": "Inbox" },
    h("h2", "Inbox", cases.value?.length ? h("span.muted", number(cases.value.length)) : null),
    loaded(cases, (cases) =>
      cases.length === 0
        ? empty(
            "check",
            "Nothing is held or quarantined",
            "A write that fails a blocking check waits here for a decision.",
          )
        : paged(cases, 20, (page) => h("ul", page.map(entry)), "inbox"),
    ),
  );
}

function entry({ key, materialization, state, since, rows, files, checks, downstream }: Case): Tree {
  return h(
    "li",
    { key: materialization },
    h(
      "a.case",
      { href: assetAddress(key, { tab: "offending", write: materialization }), class: toneOf(state) },
      h("span.spread", h("strong", key), badge(state)),
      h("span.muted", `${materialization} · ${count(rows, "row")} · `, ago(since)),
      files.length > 0 && h("span.muted", listed(files)),
      checks.slice(0, 3).map(({ name, detail }) => h("span.cause", h("code", name), h("span", detail?.split("\n")[0]))),
      checks.length > 3 && h("span.muted", `and ${count(checks.length - 3, "more check")}`),
      downstream.length > 0 && h("span.muted", `Holds up ${count(downstream.length, "asset")}`),
    ),
  );
}
