/** Activating a deployment. The button waits for the dry run, so nobody goes ahead without having been shown it. */

import { activate } from "../api/commands.ts";
import * as queries from "../api/queries.ts";
import type { Forecast } from "../api/shapes.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { badge, iconOf, type State, toneOf } from "../widgets/badges.ts";
import { button } from "../widgets/buttons.ts";
import { checkDetail } from "../widgets/checks.ts";
import { confirmCommand } from "../widgets/dialog.ts";
import { card } from "../widgets/frames.ts";
import { assetLink, assetLinks } from "../widgets/links.ts";
import { loaded } from "../widgets/notices.ts";
import { toast } from "../widgets/toast.ts";
import { count } from "../wording.ts";
import { changeList } from "./changes.ts";

export function activateButton(id: string, look?: "primary"): Tree {
  return button("layers", "Activate", () => askToActivate(id), look);
}

function askToActivate(id: string): void {
  const occasion = String(performance.now());
  const forecast = () => queries.forecast(id, occasion);
  confirmCommand({
    title: `Activate ${id}`,
    verb: `Activate ${id}`,
    ready: () => forecast().value !== undefined,
    body: () =>
      loaded(forecast(), (forecast) => [
        verdict(forecast),
        effects(forecast),
        card("Against the active deployment", null, changeList(forecast)),
      ]),
    async perform() {
      const { quarantined, cleared } = await activate(id);
      const some = (keys: string[], fate: string) =>
        keys.length > 0 ? ` ${count(keys.length, "asset")} ${fate}.` : "";
      toast(`Activated ${id}.${some(quarantined, "quarantined")}${some(cleared, "cleared")}`);
    },
  });
}

function verdict({ quarantined, unplannable, compared, not_compared }: Forecast): Tree {
  const [state, headline]: [State, string] =
    quarantined.length > 0
      ? ["quarantined", `This would quarantine ${count(quarantined.length, "asset")}`]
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

function effects({ mismatches, quarantined, cleared, unplannable }: Forecast): Child {
  const line = (key: string, mark: Tree, detail?: string | null, more?: Child) =>
    h("li", h("div.spread", h("strong", assetLink(key)), mark), detail && checkDetail(detail), more);
  const lines = [
    ...mismatches.map(({ key, check, dependents }) =>
      quarantined.includes(key)
        ? line(
            key,
            badge("quarantined"),
            check.detail,
            dependents.length > 0 && h("p.muted", "Holds up ", assetLinks(dependents)),
          )
        : line(key, badge("warning"), check.detail),
    ),
    ...unplannable.map(({ key, error }) => line(key, badge("warning", "would not plan"), error)),
    ...cleared.map((key) => line(key, badge("cleared"))),
  ];
  return lines.length > 0 && card("What would happen", null, h("ul.rows", lines));
}
