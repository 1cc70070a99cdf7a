/** What awaits a decision about an asset, with the ways out. */

import type { AssetDetail } from "../api/shapes.ts";
import { type Child, h, joined } from "../dom/tree.ts";
import { parameter } from "../shell/address.ts";
import { iconOf, toneOf } from "../widgets/badges.ts";
import { button } from "../widgets/buttons.ts";
import { assetAddress } from "../widgets/links.ts";
import { askToRelease } from "./release.ts";
import { findWrite, shownWrite } from "./writes.ts";

export function banners(asset: AssetDetail): Child {
  const readers = asset.latest ? `Readers still get ${asset.latest}.` : "The asset has no latest yet.";
  return [
    asset.held && banner(asset, "held", asset.held, asset.held_by, readers),
    asset.quarantined &&
      banner(
        asset,
        "quarantined",
        asset.latest,
        asset.quarantined_by,
        "It is still latest, but dependents do not build on it.",
      ),
  ];
}

function banner(
  asset: AssetDetail,
  state: "held" | "quarantined",
  id: string | null,
  checks: string[],
  effect: string,
): Child {
  const write = findWrite(asset, id);
  if (!write) return null;
  const alreadyThere = parameter("tab") === "offending" && shownWrite(asset) === write;
  return h(
    "section.callout",
    { class: toneOf(state), "aria-label": `${write.id} is ${state}` },
    iconOf(state),
    h(
      "div",
      h("strong", `${write.id} is ${state}`),
      h(
        "p",
        "It has not passed ",
        joined(
          checks.map((name) => h("code", name)),
          ", ",
        ),
        `. ${effect}`,
      ),
    ),
    h(
      "div.actions",
      !alreadyThere &&
        h("a.button", { href: assetAddress(asset.key, { tab: "offending", write: write.id }) }, "See why"),
      button("unlock", "Release", () => askToRelease(asset, write), "primary"),
    ),
  );
}
