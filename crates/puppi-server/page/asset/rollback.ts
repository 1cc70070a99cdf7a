import { rollback } from "../api/commands.ts";
import type { AssetDetail, Materialization } from "../api/shapes.ts";
import { h } from "../dom/tree.ts";
import { go } from "../shell/address.ts";
import { confirmCommand } from "../widgets/dialog.ts";
import { field, formText } from "../widgets/fields.ts";
import { assetAddress } from "../widgets/links.ts";
import { toast } from "../widgets/toast.ts";
import { count, moment } from "../wording.ts";

const OFFERED = 100;

export function earlierLatests(asset: AssetDetail): Materialization[] {
  if (asset.role === "destination") return [];
  return asset.materializations.filter((write) => write.published && write.id !== asset.latest);
}

export function askToRollBack(asset: AssetDetail): void {
  const target = ({ id, rows, created_at, mismatches }: Materialization) =>
    h(
      "option",
      { value: id },
      `${id} · ${count(rows, "row")} · ${moment(created_at)}${mismatches.length > 0 ? " · does not fit the schema" : ""}`,
    );
  confirmCommand({
    title: `Roll back ${asset.key}`,
    verb: "Roll back",
    body: () => [
      h(
        "p",
        `Latest moves from ${asset.latest} to an earlier write, and dependents turn stale. No data is copied or removed.`,
      ),
      field(
        "Back to",
        h(
          "select",
          { name: "to", autofocus: true },
          h("option", { value: "" }, "The previous good write"),
          earlierLatests(asset).slice(0, OFFERED).map(target),
        ),
        "The previous good write is the last one that has other rows, fits the schema, and was not rolled back.",
      ),
    ],
    async perform(form) {
      const { latest, rows, files } = await rollback(asset.key, formText(form, "to") || undefined);
      const unread = files.length > 0 ? ` ${count(files.length, "file")} will not be read again.` : "";
      toast(`Rolled back ${asset.key}: latest is ${latest}, with ${count(rows, "row")}.${unread}`);
      go(assetAddress(asset.key, { tab: "history" }));
    },
  });
}
