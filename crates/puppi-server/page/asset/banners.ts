/** What awaits a decision about an asset, with the ways out. */

import type { AssetDetail, Materialization } from "../api/shapes.ts";
import { type Child, h, joined } from "../dom/tree.ts";
import { parameter } from "../shell/address.ts";
import { iconOf, toneOf } from "../widgets/badges.ts";
import { button } from "../widgets/buttons.ts";
import { assetAddress } from "../widgets/links.ts";
import { count, listed } from "../wording.ts";
import { askToReject } from "./reject.ts";
import { askToRelease } from "./release.ts";
import { findWrite, shownWrite } from "./writes.ts";

const BANNERS = 3;

const blockingOf = (write: Materialization | undefined): string[] =>
  (write?.checks ?? [])
    .filter(({ severity, result, waived }) => severity === "block" && result !== "pass" && !waived)
    .map(({ name }) => name);

export function banners(asset: AssetDetail): Child {
  const readers = asset.latest ? `Readers still get ${asset.latest}.` : "The asset has no latest yet.";
  const waiting = asset.waiting > 0 ? ` Waiting behind it: ${count(asset.waiting, "file")}.` : "";
  // The one that is being looked at comes first.
  const held = [...new Set([parameter("write"), asset.held, ...asset.held_writes])].filter(
    (id) => id !== null && asset.held_writes.includes(id),
  );
  return [
    asset.failure &&
      h(
        "section.callout",
        { class: toneOf("failed"), "aria-label": "The last attempt failed" },
        iconOf("failed"),
        h(
          "div",
          h("strong", `The last attempt ${asset.failure.status === "failed" ? "failed" : "was blocked"}`),
          h("p.verbatim", asset.failure.error),
        ),
        h("div.actions", h("a.button", { href: `/runs/${asset.failure.run}` }, `See run ${asset.failure.run}`)),
      ),
    held
      .slice(0, BANNERS)
      .map((id) => banner(asset, "held", id, blockingOf(findWrite(asset, id)), `${readers}${waiting}`)),
    held.length > BANNERS && h("p.muted", `The inbox lists ${count(held.length - BANNERS, "more held write")}.`),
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
        state === "held" && write.files.length > 0
          ? `Its batch, from ${listed(write.files)}, has not passed `
          : "It has not passed ",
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
      state === "held" && button("cross", "Reject", () => askToReject(asset, write)),
      button("unlock", "Release", () => askToRelease(asset, write), "primary"),
    ),
  );
}
