/** Which of an asset's writes a tab shows, and what each one is to the asset. */

import type { AssetDetail, Materialization } from "../api/shapes.ts";
import { type Child, h } from "../dom/tree.ts";
import { go, here, parameter } from "../shell/address.ts";
import type { State } from "../widgets/badges.ts";
import { typedText } from "../widgets/fields.ts";
import { empty } from "../widgets/notices.ts";
import { count } from "../wording.ts";

const OFFERED = 50;

export function writeState(asset: AssetDetail, write: Materialization): State {
  if (asset.held_writes.includes(write.id)) return "held";
  if (write.id === asset.latest) return write.quarantined ? "quarantined" : "latest";
  return write.published ? "replaced" : "was held";
}

export function findWrite(asset: AssetDetail, id: string | null): Materialization | undefined {
  return asset.materializations.find((write) => write.id === id);
}

/** The one in the address, or else the held write, or else latest. */
export function shownWrite(asset: AssetDetail): Materialization | undefined {
  return findWrite(asset, parameter("write") ?? asset.held ?? asset.latest);
}

export function noWrite(): Child {
  const wanted = parameter("write");
  if (!wanted) return empty("model", "Nothing has been written yet", "A run of the asset makes its first write.");
  const newest = h("a.button", { href: here({ write: null }) }, "Show the newest");
  return empty(
    "search",
    `${wanted} is not among this asset's recent writes`,
    "`puppi gc` may have removed it.",
    newest,
  );
}

export function writePicker(asset: AssetDetail): Child {
  const shown = shownWrite(asset);
  if (!shown) return null;
  const offered = asset.materializations.filter(
    (write, index) => index < OFFERED || write === shown || write.id === asset.latest,
  );
  return h(
    "label.picker",
    h("span.muted", "Write"),
    h(
      "select",
      { on: { change: (event) => go(here({ write: typedText(event), page: null })) } },
      offered.map((write) =>
        h(
          "option",
          { key: write.id, value: write.id, selected: write === shown },
          `${write.id} · ${writeState(asset, write)} · ${count(write.rows, "row")}`,
        ),
      ),
    ),
  );
}
