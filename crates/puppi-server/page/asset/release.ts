import { release } from "../api/commands.ts";
import type { AssetDetail, Materialization } from "../api/shapes.ts";
import { h } from "../dom/tree.ts";
import { go } from "../shell/address.ts";
import { confirmCommand } from "../widgets/dialog.ts";
import { field, formText, option } from "../widgets/fields.ts";
import { assetAddress } from "../widgets/links.ts";
import { toast } from "../widgets/toast.ts";
import { count, stillWaiting } from "../wording.ts";

const CHANGED = "file.changed";

type Way = "waive" | "drop" | "cast" | "recheck";

/** The dialog stays about `write`, whatever is written while it is open. */
export function askToRelease(asset: AssetDetail, write: Materialization): void {
  const held = asset.held_writes.includes(write.id);
  const blocking = write.checks.filter(
    ({ severity, result, waived }) => severity === "block" && result !== "pass" && !waived,
  );
  const changed = blocking.some(({ name }) => name === CHANGED);
  const waivable = blocking.filter(({ name }) => name !== CHANGED);
  let way: Way = waivable.length === 0 && changed ? "recheck" : "waive";
  const choice = (mine: Way, label: string, help: string) => {
    const change = () => {
      way = mine;
    };
    return option({ type: "radio", name: "way", checked: way === mine, on: { change } }, label, help);
  };

  confirmCommand({
    title: `Release ${write.id} of ${asset.key}`,
    verb: "Release",
    body: () => [
      changed &&
        h(
          "div.options",
          { role: "radiogroup", "aria-label": "The changed file" },
          option(
            { type: "radio", name: "as", value: "replace", required: true },
            "A correction",
            "Its rows take the place of those that it gave before.",
          ),
          option(
            { type: "radio", name: "as", value: "append", required: true },
            "A new delivery",
            "Its rows are added beside those that it gave before.",
          ),
        ),
      h(
        "div.options",
        { role: "radiogroup", "aria-label": "How" },
        choice(
          "waive",
          "Accept it as it is",
          `Readers and dependents get all of its ${count(write.rows, "row")}. What still blocks is waived.`,
        ),
        choice(
          "drop",
          "Leave out the offending rows",
          `The rest is checked afresh and published. ${write.id} stays as evidence.`,
        ),
        write.mismatches.length > 0 &&
          choice(
            "cast",
            "Convert to the declared types",
            "Each value that has an equal in its declared type gets it. The result is checked afresh.",
          ),
        held &&
          choice(
            "recheck",
            "Only if it passes now",
            "For when a deployment has changed the schema or the checks since.",
          ),
      ),
      way === "drop" &&
        waivable.map(({ name }) =>
          option({ type: "checkbox", name: `waive ${name}` }, `Waive ${name}`, "If it still fails without those rows."),
        ),
      field(
        way === "waive" ? "Reason" : "Reason (optional)",
        h("textarea", {
          name: "reason",
          rows: 3,
          autofocus: true,
          required: way === "waive",
          disabled: way === "recheck",
        }),
        way === "drop"
          ? "Waiving a check needs one. A reason alone waives nothing here."
          : "It goes on record in the asset's history.",
      ),
    ],
    async perform(form) {
      const reason = formText(form, "reason");
      // A blank reason is sent as it is when one is needed, for the server to say what is wrong with it.
      const options = {
        id: write.id,
        reason: way === "waive" ? reason : reason || undefined,
        waive: blocking.map(({ name }) => name).filter((name) => formText(form, `waive ${name}`) !== ""),
        drop_offending: way === "drop",
        cast: way === "cast",
        as: formText(form, "as") || undefined,
      };
      const { latest, rows, dropped, waiting } = await release(asset.key, options);
      toast(
        `Released ${asset.key}: latest is ${latest}, with ${count(rows, "row")}${dropped ? ` (${count(dropped, "row")} left out)` : ""}.${stillWaiting(waiting)}`,
      );
      go(assetAddress(asset.key, { tab: "history" }));
    },
  });
}
