import type { ComponentChildren, VNode } from "preact";
import * as queries from "../api/queries.ts";
import type { AssetSummary } from "../api/types.ts";
import { lineage } from "../graph/lineage.tsx";
import { askToRun } from "../runs/start.tsx";
import { here, parameter } from "../shell/address.ts";
import type { View } from "../shell/view.ts";
import { assetStates } from "../widgets/badges.tsx";
import { adminButton } from "../widgets/buttons.tsx";
import { empty, loaded } from "../widgets/notices.tsx";
import { assetTable, matchList } from "./asset-lists.tsx";
import { inbox } from "./inbox.tsx";
import { search } from "./search.ts";
import { toolbar } from "./toolbar.tsx";

export function overviewView(): View {
  const asList = parameter("view") === "list";
  // Asked for here, so that the layout is under way while the assets load.
  const layout = asList ? undefined : queries.layout(parameter("around"));
  const content = loaded(queries.assets(), (assets): ComponentChildren => {
    if (assets.length === 0) return <div class="page">{nothingDeployed()}</div>;
    const matches = filter(assets);
    const found = matches && new Set(matches.map(({ key }) => key));
    const subject = parameter("around");
    return (
      <div class="overview">
        {toolbar(assets, asList)}
        <aside>
          {matches && !asList && matchList(matches)}
          {inbox()}
        </aside>
        {layout ? (
          <div class="canvas" key="graph">
            {loaded(layout, (layout) => lineage(layout, assets, { subject, found }))}
          </div>
        ) : (
          <div class="listing" key="list">
            {matches?.length === 0 ? noMatch() : assetTable(matches ?? assets)}
          </div>
        )}
      </div>
    );
  });
  return { title: "Assets", content };
}

/** Undefined when nothing is being searched for. */
function filter(assets: AssetSummary[]): AssetSummary[] | undefined {
  const [text, state] = [parameter("q")?.trim(), parameter("state")];
  if (!text && !state) return undefined;
  return search(assets, text ?? "").filter((asset) => !state || assetStates(asset).some((its) => its === state));
}

function noMatch(): VNode {
  const clear = (
    <a class="button" href={here({ q: null, state: null })}>
      Show every asset
    </a>
  );
  return empty("search", "No asset matches", "The search looks for each word in the key.", clear);
}

function nothingDeployed(): VNode {
  if (queries.project().value?.deployment) {
    return empty("graph", "This deployment has no assets", "Declare a source or a model, then type `puppi deploy`.");
  }
  const run = adminButton("play", "Deploy and run", () => askToRun([]), "primary");
  return empty(
    "graph",
    "Nothing is deployed yet",
    "Type `puppi deploy` in the project's folder, or start a run, which deploys first.",
    run,
  );
}
