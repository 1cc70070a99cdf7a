import type { Asset, Box } from "../api/shapes.ts";
import { h, type Listeners, type Tree } from "../dom/tree.ts";
import { assetStates, assetTone, badge } from "../widgets/badges.ts";
import { icon } from "../widgets/icons.ts";
import { assetAddress } from "../widgets/links.ts";
import { compact } from "../wording.ts";

export function assetCard(asset: Asset, box: Box, marks: { dimmed: boolean; subject: boolean }, on: Listeners): Tree {
  const all = assetStates(asset);
  // Three badges are as many as fit, and a warning is the least of four.
  const states = all.length > 3 ? all.filter((state) => state !== "warning") : all;
  const troubled = asset.held !== null || asset.quarantined;
  return h(
    "a.node",
    {
      key: asset.key,
      href: assetAddress(asset.key),
      title: [asset.key, asset.stale_reason && `stale: ${asset.stale_reason}`].filter(Boolean).join("\n"),
      draggable: "false",
      class: assetTone(asset),
      "data-troubled": troubled,
      "data-dimmed": marks.dimmed,
      "data-subject": marks.subject,
      style: { left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px`, height: `${box.height}px` },
      on,
    },
    h("span.name", icon(asset.role), h("span.clipped", h("bdi", asset.key)), asset.schedule && icon("clock")),
    h(
      "span.badges",
      states.map((state) => badge(state)),
      states.length < 3 &&
        asset.rows !== null &&
        h("span.size", `${compact(asset.rows)} ${asset.rows === 1 ? "row" : "rows"}`),
    ),
  );
}
