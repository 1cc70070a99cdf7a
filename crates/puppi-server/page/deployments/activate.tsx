/** Activating a deployment. */

import type { ComponentChildren, VNode } from "preact";
import { activate, forecast } from "../api/commands.ts";
import type { Forecast } from "../api/types.ts";
import { badge, iconOf, type State, toneOf } from "../widgets/badges.tsx";
import { adminButton } from "../widgets/buttons.tsx";
import { confirmChange } from "../widgets/change.tsx";
import { checkDetail } from "../widgets/checks.tsx";
import { card } from "../widgets/frames.tsx";
import { assetLink, assetLinks, columnLinks } from "../widgets/links.tsx";
import { toast } from "../widgets/toast.tsx";
import { count } from "../wording.ts";
import { changeList } from "./changes.tsx";

export function activateButton(id: string, look?: "primary"): ComponentChildren {
  return adminButton("layers", "Activate", () => askToActivate(id), look);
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
      const { quarantined, cleared } = await activate(id, { expect });
      const some = (keys: string[], fate: string) =>
        keys.length > 0 ? ` ${count(keys.length, "asset")} ${fate}.` : "";
      toast(`Activated ${id}.${some(quarantined, "quarantined")}${some(cleared, "cleared")}`);
    },
  });
}

function verdict({ quarantined, still_quarantined, unplannable, compared, not_compared }: Forecast): VNode {
  const [state, headline]: [State, string] =
    quarantined.length > 0
      ? ["quarantined", `This would quarantine ${count(quarantined.length, "asset")}`]
      : still_quarantined.length > 0
        ? ["quarantined", `${count(still_quarantined.length, "asset")} would stay quarantined`]
        : unplannable.length > 0
          ? ["warning", `Nothing would be quarantined, but ${count(unplannable.length, "SQL model")} would not plan`]
          : ["passed", "Nothing would be quarantined"];
  const skipped = not_compared.length > 0 ? ` (${count(not_compared.length, "other")} had no latest)` : "";
  return (
    <div class={`callout ${toneOf(state)}`}>
      {iconOf(state)}
      <div>
        <strong>{headline}</strong>
        <p>
          A dry run compared {count(compared, "schema")} with latest{skipped}. Activating runs no asset.
        </p>
      </div>
    </div>
  );
}

type Effects = Pick<Forecast, "mismatches" | "still_quarantined" | "cleared" | "unplannable" | "rebuilt" | "reaches">;

export function effects({
  mismatches,
  still_quarantined,
  cleared,
  unplannable,
  rebuilt,
  reaches,
}: Effects): ComponentChildren {
  const line = (key: string, mark: VNode, detail?: string | null, more?: ComponentChildren) => (
    <li>
      <div class="spread">
        <strong>{assetLink(key)}</strong>
        {mark}
      </div>
      {detail && checkDetail(detail)}
      {more}
    </li>
  );
  const lines = [
    ...mismatches.map(({ key, check, dependents }) =>
      check.severity === "block"
        ? line(
            key,
            badge("quarantined"),
            check.detail,
            dependents.length > 0 && <p class="muted">Holds up {assetLinks(dependents)}</p>,
          )
        : line(key, badge("warning"), check.detail),
    ),
    ...still_quarantined
      .filter((key) => !mismatches.some((mismatch) => mismatch.key === key))
      .map((key) => line(key, badge("quarantined", "still quarantined"))),
    ...unplannable.map(({ key, error }) => line(key, badge("warning", "would not plan"), error)),
    ...rebuilt.map(({ key, rows }) =>
      line(key, badge("warning", "built from nothing"), `It has ${count(rows, "row")}.`),
    ),
    ...reaches.map(({ key, column, feeds }) =>
      line(key, badge("breaking", column), null, <p class="muted">It reaches {columnLinks(feeds)}</p>),
    ),
    ...cleared.map((key) => line(key, badge("cleared"))),
  ];
  return lines.length > 0 && card("What would happen", null, <ul class="rows">{lines}</ul>);
}
