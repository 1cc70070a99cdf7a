import type { AssetDetail, Materialization } from "../api/shapes.ts";
import { type Child, h } from "../dom/tree.ts";
import { checkList, unpassed } from "../widgets/checks.ts";
import { card, figures } from "../widgets/frames.ts";
import { assetLinks, runLink, writeLink } from "../widgets/links.ts";
import { ago } from "../widgets/time.ts";
import { number } from "../wording.ts";
import { columnsCard } from "./columns.ts";
import { rowCountCard } from "./row-counts.ts";
import { findWrite, noWrite, shownWrite } from "./writes.ts";

export function summaryTab(asset: AssetDetail): Child {
  const write = shownWrite(asset);
  return [
    h("div.card", figures(facts(asset))),
    !write && h("div.card", noWrite()),
    asset.role !== "destination" && h("div.pair", columnsCard(asset, write), write && checksCard(write)),
    asset.materializations.length > 0 && rowCountCard(asset, write),
  ];
}

function facts(asset: AssetDetail): [string, Child][] {
  const latest = findWrite(asset, asset.latest);
  const all: [string, Child][] = [
    [
      "Latest",
      asset.latest
        ? [writeLink(asset.key, asset.latest), latest?.run && [" from ", runLink(latest.run, asset.key)]]
        : "none",
    ],
    ["Rows", asset.rows !== null && number(asset.rows)],
    [asset.role === "destination" ? "Delivered" : "Built", asset.built_at && ago(asset.built_at)],
    ["Delivers to", asset.delivers_to],
    ["Stale because", asset.stale_reason],
    ["Cursor", latest?.cursor],
    ["Schedule", asset.schedule && h("a", { href: "/schedules" }, asset.schedule)],
    ["Inputs", asset.inputs.length > 0 ? assetLinks(asset.inputs, 4) : "none"],
  ];
  return all.filter(([, value]) => value);
}

function checksCard({ id, checks }: Materialization): Child {
  const failing = unpassed(checks);
  const passing = checks.filter((check) => !failing.includes(check));
  if (checks.length === 0) return card("Checks", null, h("p.note", `${id} was written with no checks.`));
  return card(
    "Checks",
    h("span.muted", `${id} passed ${passing.length} of ${checks.length}`),
    checkList([...failing, ...passing]),
  );
}
