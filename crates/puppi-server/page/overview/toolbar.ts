import type { Asset } from "../api/shapes.ts";
import { memo } from "../dom/memo.ts";
import { h, type Tree } from "../dom/tree.ts";
import { askToRun } from "../runs/start.ts";
import { amend, here, parameter } from "../shell/address.ts";
import { assetStates, iconOf, type State, toneOf } from "../widgets/badges.ts";
import { button } from "../widgets/buttons.ts";
import { typedText } from "../widgets/fields.ts";
import { icon } from "../widgets/icons.ts";
import { choiceLink } from "../widgets/links.ts";
import { number } from "../wording.ts";

const STATES: State[] = ["quarantined", "held", "warning", "stale", "missing", "current"];

const tally = memo((assets: Asset[]) => {
  const all = assets.flatMap(assetStates);
  return STATES.map((state) => ({ state, count: all.filter((each) => each === state).length }));
});

export function toolbar(assets: Asset[], asList: boolean): Tree {
  const [chosen, around] = [parameter("state"), parameter("around")];
  const filters = tally(assets)
    .filter(({ state, count }) => count > 0 || state === chosen)
    .map(({ state, count }) =>
      choiceLink(
        here({ state: state === chosen ? null : state, page: null }),
        state === chosen,
        h("span.toned", { class: toneOf(state) }, iconOf(state)),
        `${number(count)} ${state}`,
      ),
    );
  return h(
    "div.toolbar",
    h("h1.unseen", "Assets"),
    h(
      "label.search",
      icon("search"),
      h("input", {
        type: "search",
        "aria-label": "Search the assets",
        placeholder: `Search ${number(assets.length)} ${assets.length === 1 ? "asset" : "assets"}`,
        spellcheck: "false",
        value: parameter("q") ?? "",
        on: { input: (event) => amend({ q: typedText(event), page: null }) },
      }),
    ),
    h(
      "nav.chips",
      { "aria-label": "Filters" },
      filters,
      around && !asList && choiceLink(here({ around: null }), true, `Lineage of ${around}`, icon("cross")),
    ),
    h(
      "nav.segments",
      { "aria-label": "Show as" },
      choiceLink(here({ view: null, page: null }), !asList, icon("graph"), "Graph"),
      choiceLink(here({ view: "list" }), asList, icon("list"), "List"),
    ),
    button("play", "Run", () => askToRun(around && !asList ? [`+${around}+`] : []), "primary"),
  );
}
