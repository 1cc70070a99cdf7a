import * as queries from "../api/queries.ts";
import type { Asset } from "../api/shapes.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { lineage } from "../graph/lineage.ts";
import { askToRun } from "../runs/start.ts";
import { here, parameter } from "../shell/address.ts";
import type { View } from "../shell/view.ts";
import { assetStates } from "../widgets/badges.ts";
import { button } from "../widgets/buttons.ts";
import { empty, loaded } from "../widgets/notices.ts";
import { assetTable, matchList } from "./asset-lists.ts";
import { inbox } from "./inbox.ts";
import { search } from "./search.ts";
import { toolbar } from "./toolbar.ts";

export function overviewView(): View {
  const asList = parameter("view") === "list";
  // Asked for here, so that the layout is under way while the assets load.
  const layout = asList ? undefined : queries.layout(parameter("around"));
  const content = loaded(queries.assets(), (assets): Child => {
    if (assets.length === 0) return h("div.page", nothingDeployed());
    const matches = filter(assets);
    const found = matches && new Set(matches.map(({ key }) => key));
    const subject = parameter("around");
    return h(
      "div.overview",
      toolbar(assets, asList),
      h("aside", matches && !asList && matchList(matches), inbox()),
      layout
        ? h(
            "div.canvas",
            { key: "graph" },
            loaded(layout, (layout) => lineage(layout, assets, { subject, found })),
          )
        : h("div.listing", { key: "list" }, matches?.length === 0 ? noMatch() : assetTable(matches ?? assets)),
    );
  });
  return { title: "Assets", content };
}

/** Undefined when nothing is being searched for. */
function filter(assets: Asset[]): Asset[] | undefined {
  const [text, state] = [parameter("q")?.trim(), parameter("state")];
  if (!text && !state) return undefined;
  return search(assets, text ?? "").filter((asset) => !state || assetStates(asset).some((its) => its === state));
}

function noMatch(): Tree {
  const clear = h("a.button", { href: here({ q: null, state: null }) }, "Show every asset");
  return empty("search", "No asset matches", "The search looks for each word in the key.", clear);
}

function nothingDeployed(): Tree {
  if (queries.project().value?.deployment) {
    return empty("graph", "This deployment has no assets", "Declare a source or a model, then type `puppi deploy`.");
  }
  const run = button("play", "Deploy and run", () => askToRun([]), "primary");
  return empty(
    "graph",
    "Nothing is deployed yet",
    "Type `puppi deploy` in the project's folder, or start a run, which deploys first.",
    run,
  );
}
