import type { ComponentChildren, VNode } from "preact";
import * as queries from "../api/queries.ts";
import { isAtLeast } from "../api/roles.ts";
import type { AssetDetail, MaterializationSummary } from "../api/types.ts";
import { askToRunAsset } from "../runs/start.tsx";
import { parameter } from "../shell/address.ts";
import type { View } from "../shell/view.ts";
import { assetBadges } from "../widgets/badges.tsx";
import { operatorButton } from "../widgets/buttons.tsx";
import { heading } from "../widgets/frames.tsx";
import { assetAddress, choiceLink } from "../widgets/links.tsx";
import { loaded } from "../widgets/notices.tsx";
import { banners } from "./banners.tsx";
import { diffTab } from "./diff.tsx";
import { filesTab } from "./files.tsx";
import { historyTab } from "./history.tsx";
import { lineageTab } from "./lineage.tsx";
import { offendingTab } from "./offending.tsx";
import { partitionsTab } from "./partitions.tsx";
import { previewTab } from "./preview.tsx";
import { profileTab } from "./profile.tsx";
import { askToRollBack, earlierLatests } from "./rollback.tsx";
import { setAsideTab } from "./set-aside.tsx";
import { summaryTab } from "./summary.tsx";
import { noWrite, shownWrite, writePicker } from "./writes.tsx";

interface Tab {
  /** As in the address. The first tab has none. */
  name: string | null;
  label: string;
  draw: (asset: AssetDetail) => ComponentChildren;
  /** It shows the write that was picked. */
  ofOneWrite?: boolean;
  /** It shows values that were never published. */
  isEvidence?: boolean;
  applies?: (asset: AssetDetail) => boolean;
}

const PRODUCERS: Record<string, string> = {
  sql: "SQL",
  typescript: "TypeScript",
  python: "Python",
  postgres: "PostgreSQL",
};

const hasRows = ({ role }: AssetDetail) => role !== "destination";

function rowsTab(
  name: string,
  label: string,
  draw: (asset: AssetDetail, write: MaterializationSummary) => ComponentChildren,
): Tab {
  const ofShownWrite = (asset: AssetDetail) => {
    const write = shownWrite(asset);
    return write ? draw(asset, write) : <div class="card">{noWrite()}</div>;
  };
  return { name, label, draw: ofShownWrite, ofOneWrite: true, applies: hasRows };
}

const SUMMARY: Tab = { name: null, label: "Summary", draw: summaryTab, ofOneWrite: true };
const TABS: Tab[] = [
  SUMMARY,
  { name: "partitions", label: "Partitions", draw: partitionsTab, applies: (asset) => asset.partition_counts !== null },
  { ...rowsTab("offending", "Offending rows", offendingTab), isEvidence: true },
  {
    name: "set-aside",
    label: "Set aside",
    draw: setAsideTab,
    isEvidence: true,
    applies: ({ set_aside }) => set_aside > 0 || parameter("tab") === "set-aside",
  },
  { ...rowsTab("diff", "Diff", diffTab), isEvidence: true },
  rowsTab("preview", "Preview", previewTab),
  rowsTab("profile", "Profile", profileTab),
  {
    name: "files",
    label: "Files",
    draw: filesTab,
    applies: ({ role, producer }) => role === "source" && producer === "file",
  },
  { name: "history", label: "History", draw: historyTab },
  { name: "lineage", label: "Lineage", draw: lineageTab },
];

export function assetView(key: string): View {
  return { title: key, content: <div class="page">{loaded(queries.asset(key), page)}</div> };
}

function page(asset: AssetDetail): ComponentChildren {
  const tabs = TABS.filter((tab) => (!tab.isEvidence || isAtLeast("operator")) && (tab.applies?.(asset) ?? true));
  const shown = tabs.find((tab) => tab.name === parameter("tab")) ?? SUMMARY;
  const link = (tab: Tab) =>
    choiceLink(assetAddress(asset.key, { tab: tab.name, write: parameter("write") }), tab === shown, tab.label);
  return [
    header(asset),
    <div class="banners">{banners(asset)}</div>,
    <div class="tab-row">
      <nav class="tabs" aria-label="About this asset">
        {tabs.map(link)}
      </nav>
      {shown.ofOneWrite && hasRows(asset) && writePicker(asset)}
    </div>,
    <div class="stack" key={shown.label}>
      {shown.draw(asset)}
    </div>,
  ];
}

function header(asset: AssetDetail): VNode {
  const producer = PRODUCERS[asset.producer] ?? asset.producer;
  return heading({
    above: <a href="/">Assets</a>,
    title: asset.key,
    badges: assetBadges(asset),
    description: asset.description,
    facts: [
      `${asset.incremental ? "incremental " : asset.partition_counts ? "partitioned " : ""}${producer} ${asset.role}`,
      <code>{asset.declared_at}</code>,
    ],
    actions: [
      earlierLatests(asset).length > 0 && operatorButton("undo", "Roll back", () => askToRollBack(asset)),
      operatorButton(
        "play",
        "Run",
        () => askToRunAsset(asset),
        asset.held || asset.quarantined ? undefined : "primary",
      ),
    ],
  });
}
