/** Activating a deployment. */

import { activate, forecast } from "../api/commands.ts";
import type { Forecast } from "../api/shapes.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { badge, iconOf, type State, toneOf } from "../widgets/badges.ts";
import { button } from "../widgets/buttons.ts";
import { confirmChange } from "../widgets/change.ts";
import { checkDetail } from "../widgets/checks.ts";
import { card } from "../widgets/frames.ts";
import { assetLink, assetLinks } from "../widgets/links.ts";
import { toast } from "../widgets/toast.ts";
import { count } from "../wording.ts";
import { changeList } from "./changes.ts";

export function activateButton(id: string, look?: "primary"): Tree {
  return button("layers", "Activate", () => askToActivate(id), look);
}

function askToActivate(id: string): void {
  confirmChange({
    title: `Activate ${id}`,
    verb: `Activate ${id}`,
    atOnce: true,
    foresee: () => forecast(id),
    show: (foreseen) => [
      verdict(foreseen),
      effects(foreseen),
      card("Against the active deployment", null, changeList(foreseen)),
    ],
    async perform(_, expect) {
      const { quarantined, cleared } = await activate(id, expect);
      const some = (keys: string[], fate: string) =>
        keys.length > 0 ? ` ${count(keys.length, "asset")} ${fate}.` : "";
      toast(`Activated ${id}.${some(quarantined, "quarantined")}${some(cleared, "cleared")}`);
    },
  });
}

function verdict({ quarantined, still_quarantined, unplannable, compared, not_compared }: Forecast): Tree {
  const [state, headline]: [State, string] =
    quarantined.length > 0
      ? ["quarantined", `This would quarantine ${count(quarantined.length, "asset")}`]
      : still_quarantined.length > 0
        ? ["quarantined", `${count(still_quarantined.length, "asset")} would stay quarantined`]
        : unplannable.length > 0
          ? ["warning", `Nothing would be quarantined, but ${count(unplannable.length, "SQL model")} would not plan`]
          : ["passed", "Nothing would be quarantined"];
  const skipped = not_compared.length > 0 ? ` (${count(not_compared.length, "other")} had no latest)` : "";
  return h(
    "div.callout",
    { class: toneOf(state) },
    iconOf(state),
    h(
      "div",
      h("strong", headline),
      h("p", `A dry run compared ${count(compared, "schema")} with latest${skipped}. Activating runs no asset.`),
    ),
  );
}

function effects({ mismatches, still_quarantined, cleared, unplannable }: Forecast): Child {
  const line = (key: string, mark: Tree, detail?: string | null, more?: Child) =>
    h("li", h("div.spread", h("strong", assetLink(key)), mark), detail && checkDetail(detail), more);
  const lines = [
    ...mismatches.map(({ key, check, dependents }) =>
      check.severity === "block"
        ? line(
            key,
            badge("quarantined"),
            check.detail,
            dependents.length > 0 && h("p.muted", "Holds up ", assetLinks(dependents)),
          )
        : line(key, badge("warning"), check.detail),
    ),
    ...still_quarantined
      .filter((key) => !mismatches.some((mismatch) => mismatch.key === key))
      .map((key) => line(key, badge("quarantined", "still quarantined"))),
    ...unplannable.map(({ key, error }) => line(key, badge("warning", "would not plan"), error)),
    ...cleared.map((key) => line(key, badge("cleared"))),
  ];
  return lines.length > 0 && card("What would happen", null, h("ul.rows", lines));
}
