import { reject } from "../api/commands.ts";
import type { AssetDetail, Materialization } from "../api/shapes.ts";
import { h } from "../dom/tree.ts";
import { go } from "../shell/address.ts";
import { confirmCommand } from "../widgets/dialog.ts";
import { field, formText } from "../widgets/fields.ts";
import { assetAddress } from "../widgets/links.ts";
import { toast } from "../widgets/toast.ts";
import { stillWaiting } from "../wording.ts";

export function askToReject({ key }: AssetDetail, { id, files }: Materialization): void {
  confirmCommand({
    title: `Reject ${id} of ${key}`,
    verb: "Reject",
    body: () => [
      h("p", "None of its rows is published, and it is kept as evidence."),
      files.length > 0 && h("p", `Not read again while unchanged: ${files.join(", ")}.`),
      field(
        "Reason (optional)",
        h("textarea", { name: "reason", rows: 3, autofocus: true }),
        "It goes on record in the asset's history.",
      ),
    ],
    async perform(form) {
      const { waiting } = await reject(key, { id, reason: formText(form, "reason") || undefined });
      toast(`Rejected ${id} of ${key}.${stillWaiting(waiting)}`);
      go(assetAddress(key, { tab: "history" }));
    },
  });
}
