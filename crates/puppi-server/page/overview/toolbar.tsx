import type { VNode } from "preact";
import type { AssetSummary } from "../api/types.ts";
import { memo } from "../memo.ts";
import { askToRun } from "../runs/start.tsx";
import { amend, here, parameter } from "../shell/address.ts";
import { assetStates, type State } from "../widgets/badges.tsx";
import { operatorButton } from "../widgets/buttons.tsx";
import { searchBox } from "../widgets/fields.tsx";
import { icon } from "../widgets/icons.tsx";
import { choiceLink, stateChip } from "../widgets/links.tsx";
import { count } from "../wording.ts";

const STATES: State[] = [
  "quarantined",
  "held",
  "failed",
  "blocked",
  "held up",
  "warning",
  "stale",
  "missing",
  "current",
];

const tally = memo((assets: AssetSummary[]) => {
  const all = assets.flatMap(assetStates);
  return STATES.map((state) => ({ state, count: all.filter((each) => each === state).length }));
});

export function toolbar(assets: AssetSummary[], asList: boolean): VNode {
  const [chosen, around] = [parameter("state"), parameter("around")];
  const filters = tally(assets).map(({ state, count }) =>
    stateChip(here({ state: state === chosen ? null : state, from: null }), state === chosen, state, count),
  );
  return (
    <div class="toolbar">
      <h1 class="unseen">Assets</h1>
      {searchBox("Search the assets", `Search ${count(assets.length, "asset")}`, parameter("q"), (q) =>
        amend({ q, from: null }),
      )}
      <nav class="chips" aria-label="Filters">
        {filters}
        {around && !asList && choiceLink(here({ around: null }), true, `Lineage of ${around}`, icon("cross"))}
      </nav>
      <nav class="segments" aria-label="Show as">
        {choiceLink(here({ view: null, from: null }), !asList, icon("graph"), "Graph")}
        {choiceLink(here({ view: "list" }), asList, icon("list"), "List")}
      </nav>
      {operatorButton("play", "Run", () => askToRun(around && !asList ? [`+${around}+`] : []), "primary")}
    </div>
  );
}
