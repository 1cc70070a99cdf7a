import { withQuery } from "../api/paths.ts";
import type { Asset } from "../api/shapes.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { here } from "../shell/address.ts";
import { assetBadges } from "../widgets/badges.ts";
import { icon } from "../widgets/icons.ts";
import { assetAddress, assetLink } from "../widgets/links.ts";
import { paged } from "../widgets/pager.ts";
import { table } from "../widgets/table.ts";
import { ago } from "../widgets/time.ts";
import { count, number } from "../wording.ts";

const BESIDE_THE_GRAPH = 8;

export function assetTable(assets: Asset[]): Child {
  return paged(assets, 100, (page) =>
    table<Asset>(
      "Assets",
      page,
      [
        { title: "Asset", cell: (asset) => h("span.named", icon(asset.role), assetLink(asset.key)) },
        { title: "State", cell: assetBadges },
        { title: "Why", cell: why, look: "wide minor muted" },
        { title: "Rows", cell: ({ rows }) => rows !== null && number(rows), look: "numeric minor" },
        { title: "Built", cell: ({ built_at }) => built_at && ago(built_at), look: "minor muted" },
      ],
      ({ key }) => ({ key }),
    ),
  );
}

function why(asset: Asset): string {
  const reasons = [
    asset.quarantined && `latest fails ${asset.quarantined_by.join(", ")}`,
    asset.held && `${asset.held} held by ${asset.held_by.join(", ")}`,
    asset.waiting > 0 && `${count(asset.waiting, "file")} waiting`,
    asset.failure && `${asset.failure.status} in run ${asset.failure.run}`,
    asset.warnings.length > 0 && `warned by ${asset.warnings.join(", ")}`,
    asset.stale_reason,
  ];
  return reasons.filter(Boolean).join("; ");
}

export function matchList(matches: Asset[]): Tree {
  const line = (asset: Asset) => {
    const label = `Show the lineage of ${asset.key}`;
    return h(
      "li.spread",
      { key: asset.key },
      h("div", h("a.clipped", { href: assetAddress(asset.key) }, asset.key), assetBadges(asset)),
      h(
        "a.icon-button",
        { href: withQuery("/", { around: asset.key }), "aria-label": label, title: label },
        icon("graph"),
      ),
    );
  };
  return h(
    "section.matches",
    { "aria-label": "Matches" },
    h("h2", "Matches", h("span.muted", { role: "status" }, number(matches.length))),
    matches.length === 0 && h("p.muted", "No asset matches."),
    h("ul", matches.slice(0, BESIDE_THE_GRAPH).map(line)),
    matches.length > BESIDE_THE_GRAPH && h("a", { href: here({ view: "list" }) }, "See them all as a list"),
  );
}
