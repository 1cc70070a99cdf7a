import { type Consent, release } from "../api/commands.ts";
import type { AssetDetail, Materialization, Released } from "../api/shapes.ts";
import { type Child, h } from "../dom/tree.ts";
import { confirmChange } from "../widgets/change.ts";
import { checkDetail } from "../widgets/checks.ts";
import { field, formText, option } from "../widgets/fields.ts";
import { card } from "../widgets/frames.ts";
import { count, stillWaiting } from "../wording.ts";
import { moved, warningList } from "./outcome.ts";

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
  let way: Way | undefined = waivable.length === 0 && changed ? "recheck" : undefined;
  const choice = (mine: Way, label: string, help: string) => {
    const change = () => {
      way = mine;
    };
    return option({ type: "radio", name: "way", required: true, checked: way === mine, on: { change } }, label, help);
  };

  const send = (form: HTMLFormElement, consent: Consent) => {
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
    return release(asset.key, options, consent);
  };

  confirmChange({
    title: `Release ${write.id} of ${asset.key}`,
    verb: "Release",
    choices: () => [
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
    foresee: (form) => send(form, { dry_run: true }),
    show: effects,
    async perform(form, expect) {
      const done = await send(form, { expect });
      const said = `Released ${asset.key}: latest is ${done.latest}, with ${rowsOf(done)}.${stillWaiting(done.waiting)}`;
      moved(asset.key, said, done.downstream, done.warnings);
    },
  });
}

const rowsOf = ({ rows, dropped }: Released) =>
  `${count(rows, "row")}${dropped ? ` (${count(dropped, "row")} left out)` : ""}`;

function effects(foreseen: Released): Child {
  const lines = [
    h("li", `Readers get ${rowsOf(foreseen)}.`),
    ...foreseen.waived.map(({ name, detail }) =>
      h("li", h("strong", `${name} is waived`), detail && checkDetail(detail)),
    ),
  ];
  return [warningList(foreseen.warnings), card("What would happen", null, h("ul.rows", lines))];
}
