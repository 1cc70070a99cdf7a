/** What awaits a decision about an asset, with the ways out. */

import type { ComponentChildren } from "preact";
import { isAtLeast } from "../api/roles.ts";
import type { AssetDetail, MaterializationSummary } from "../api/types.ts";
import { parameter } from "../shell/address.ts";
import { iconOf, type State, toneOf } from "../widgets/badges.tsx";
import { operatorButton } from "../widgets/buttons.tsx";
import { blocking } from "../widgets/checks.tsx";
import { storedError } from "../widgets/hints.tsx";
import { joined } from "../widgets/joined.ts";
import { assetAddress, assetLinks } from "../widgets/links.tsx";
import { callout } from "../widgets/notices.tsx";
import { count, listed } from "../wording.ts";
import { askToReject } from "./reject.tsx";
import { askToRelease } from "./release.tsx";
import { findWrite, shownWrite } from "./writes.tsx";

const BANNERS = 3;

const banner = (state: State, title: string, body: ComponentChildren, actions?: ComponentChildren) =>
  callout(toneOf(state), iconOf(state), title, body, actions);

export function banners(asset: AssetDetail): ComponentChildren {
  const { failure, held_up_by: upstream } = asset;
  const readers = asset.latest ? `Readers still get ${asset.latest}.` : "The asset has no latest yet.";
  const waiting = asset.waiting > 0 ? ` Waiting behind it: ${count(asset.waiting, "file")}.` : "";
  // The one that is being looked at comes first.
  const held = [...new Set([parameter("write"), asset.held, ...asset.held_writes])].filter(
    (id) => id !== null && asset.held_writes.includes(id),
  );
  return [
    failure &&
      banner(
        "failed",
        `The last attempt ${failure.status === "failed" ? "failed" : "was blocked"}`,
        storedError(failure),
        <a class="button" href={`/runs/${failure.run}`}>
          See run {failure.run}
        </a>,
      ),
    held.slice(0, BANNERS).map((id) => decision(asset, "held", id, `${readers}${waiting}`)),
    held.length > BANNERS && <p class="muted">The inbox lists {count(held.length - BANNERS, "more held write")}.</p>,
    asset.quarantined &&
      decision(asset, "quarantined", asset.latest, "It is still latest, but dependents do not build on it."),
    asset.set_aside > 0 &&
      parameter("tab") !== "set-aside" &&
      banner(
        "set aside",
        `${count(asset.set_aside, "row")} set aside`,
        <p>Readers get {asset.latest} without them.</p>,
        isAtLeast("operator") && (
          <a class="button" href={assetAddress(asset.key, { tab: "set-aside" })}>
            See them
          </a>
        ),
      ),
    upstream.length > 0 &&
      banner("held up", "It is held up", <p>A write awaits a decision in {assetLinks(upstream, upstream.length)}.</p>),
  ];
}

function decision(
  asset: AssetDetail,
  state: "held" | "quarantined",
  id: string | null,
  effect: string,
): ComponentChildren {
  const write = findWrite(asset, id);
  if (!write) return null;
  const subject = state === "held" && write.files.length > 0 ? `Its batch, from ${listed(write.files)},` : "It";
  const checks = blocking(write.checks).map(({ name }) => <code>{name}</code>);
  const body = (
    <p>
      {subject} has not passed {joined(checks, ", ")}. {effect}
    </p>
  );
  return banner(
    state,
    `${write.partition ? `${write.partition}, in ${write.id},` : write.id} is ${state}`,
    body,
    waysOut(asset, write, "primary"),
  );
}

export function waysOut(asset: AssetDetail, write: MaterializationSummary, look?: "primary"): ComponentChildren {
  const alreadyThere = parameter("tab") === "offending" && shownWrite(asset) === write;
  return [
    !alreadyThere && isAtLeast("operator") && (
      <a class="button" href={assetAddress(asset.key, { tab: "offending", write: write.id })}>
        See why
      </a>
    ),
    asset.held_writes.includes(write.id) && operatorButton("cross", "Reject", () => askToReject(asset, write)),
    operatorButton("unlock", "Release", () => askToRelease(asset, write), look),
  ];
}
