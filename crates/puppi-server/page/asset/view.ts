import * as queries from "../api/queries.ts";
import type { AssetDetail } from "../api/shapes.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { lineage } from "../graph/lineage.ts";
import { askToRunAsset } from "../runs/start.ts";
import { parameter } from "../shell/address.ts";
import type { View } from "../shell/view.ts";
import { assetBadges } from "../widgets/badges.ts";
import { button } from "../widgets/buttons.ts";
import { heading } from "../widgets/frames.ts";
import { assetAddress, choiceLink } from "../widgets/links.ts";
import { loaded } from "../widgets/notices.ts";
import { banners } from "./banners.ts";
import { diffTab } from "./diff.ts";
import { historyTab } from "./history.ts";
import { offendingTab } from "./offending.ts";
import { previewTab } from "./preview.ts";
import { askToRollBack, earlierLatests } from "./rollback.ts";
import { summaryTab } from "./summary.ts";
import { writePicker } from "./writes.ts";

interface Tab {
  /** As in the address. The first tab has none. */
  name: string | null;
  label: string;
  draw: (asset: AssetDetail) => Child;
  ofOneWrite?: boolean;
  /** A destination has no rows of its own. */
  readsRows?: boolean;
}

const SUMMARY: Tab = { name: null, label: "Summary", draw: summaryTab, ofOneWrite: true };
const TABS: Tab[] = [
  SUMMARY,
  { name: "offending", label: "Offending rows", draw: offendingTab, ofOneWrite: true, readsRows: true },
  { name: "diff", label: "Diff", draw: diffTab, readsRows: true },
  { name: "preview", label: "Preview", draw: previewTab, ofOneWrite: true, readsRows: true },
  { name: "history", label: "History", draw: historyTab },
  { name: "lineage", label: "Lineage", draw: lineageTab },
];

export function assetView(key: string): View {
  return { title: key, content: h("div.page", loaded(queries.asset(key), page)) };
}

function page(asset: AssetDetail): Child {
  const tabs = TABS.filter((tab) => !tab.readsRows || asset.role !== "destination");
  const shown = tabs.find((tab) => tab.name === parameter("tab")) ?? SUMMARY;
  const link = (tab: Tab) =>
    choiceLink(assetAddress(asset.key, { tab: tab.name, write: parameter("write") }), tab === shown, tab.label);
  return [
    header(asset),
    h("div.banners", banners(asset)),
    h(
      "div.tab-row",
      h("nav.tabs", { "aria-label": "About this asset" }, tabs.map(link)),
      shown.ofOneWrite && asset.role !== "destination" && writePicker(asset),
    ),
    h("div.stack", { key: shown.label }, shown.draw(asset)),
  ];
}

function header(asset: AssetDetail): Tree {
  const producer = { sql: "SQL", typescript: "TypeScript", postgres: "PostgreSQL" }[asset.producer] ?? asset.producer;
  return heading({
    above: h("a", { href: "/" }, "Assets"),
    title: asset.key,
    badges: assetBadges(asset),
    description: asset.description,
    facts: [`${asset.incremental ? "incremental " : ""}${producer} ${asset.role}`, h("code", asset.declared_at)],
    actions: [
      earlierLatests(asset).length > 0 && button("undo", "Roll back", () => askToRollBack(asset)),
      button("play", "Run", () => askToRunAsset(asset), asset.held || asset.quarantined ? undefined : "primary"),
    ],
  });
}

function lineageTab({ key }: AssetDetail): Child {
  const [layout, assets] = [queries.layout(key), queries.assets()];
  return h(
    "div.card.canvas",
    loaded(layout, (layout) => loaded(assets, (assets) => lineage(layout, assets, { subject: key }))),
  );
}
