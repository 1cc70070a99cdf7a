/** Which of an asset's writes a tab shows, and what each one is to the asset. */

import type { ComponentChildren } from "preact";
import { isAtLeast } from "../api/roles.ts";
import type { AssetDetail, MaterializationSummary } from "../api/types.ts";
import { go, here, parameter } from "../shell/address.ts";
import type { State } from "../widgets/badges.tsx";
import { typedText } from "../widgets/fields.tsx";
import { empty } from "../widgets/notices.tsx";
import { count } from "../wording.ts";

const OFFERED = 50;

export function writeState(asset: AssetDetail, write: MaterializationSummary): State {
  if (asset.held_writes.includes(write.id)) return "held";
  if (write.id === asset.latest) return write.quarantined ? "quarantined" : "latest";
  if (write.partition && asset.partitions.some(({ latest }) => latest === write.id)) return "published";
  return write.published ? "replaced" : "was held";
}

export function findWrite(asset: AssetDetail, id: string | null): MaterializationSummary | undefined {
  return asset.materializations.find((write) => write.id === id);
}

const mayRead = (write: MaterializationSummary | undefined) => write?.published || isAtLeast("operator");

/** The one in the address, or else the held write, or else latest. */
export function shownWrite(asset: AssetDetail): MaterializationSummary | undefined {
  const wanted = findWrite(asset, parameter("write") ?? asset.held ?? asset.latest);
  return mayRead(wanted) ? wanted : findWrite(asset, asset.latest);
}

export function noWrite(): ComponentChildren {
  const wanted = parameter("write");
  if (!wanted) return empty("model", "Nothing has been written yet", "A run of the asset makes its first write.");
  const newest = (
    <a class="button" href={here({ write: null })}>
      Show the newest
    </a>
  );
  return empty(
    "search",
    `${wanted} is not among this asset's recent writes`,
    "`puppi gc` may have removed it.",
    newest,
  );
}

export function writePicker(asset: AssetDetail): ComponentChildren {
  const shown = shownWrite(asset);
  if (!shown) return null;
  const offered = asset.materializations.filter(
    (write, index) => mayRead(write) && (index < OFFERED || write === shown || write.id === asset.latest),
  );
  return (
    <label class="picker">
      <span class="muted">Write</span>
      <select value={shown.id} onChange={(event) => go(here({ write: typedText(event), from: null }))}>
        {offered.map((write) => (
          <option key={write.id} value={write.id}>
            {write.id} · {write.partition && `${write.partition} · `}
            {writeState(asset, write)} · {count(write.rows, "row")}
          </option>
        ))}
      </select>
    </label>
  );
}
