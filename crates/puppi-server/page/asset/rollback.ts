import { rollback } from "../api/commands.ts";
import type { AssetDetail, Materialization, RolledBack } from "../api/shapes.ts";
import { type Child, h } from "../dom/tree.ts";
import { confirmChange } from "../widgets/change.ts";
import { checkDetail } from "../widgets/checks.ts";
import { field, formText } from "../widgets/fields.ts";
import { card } from "../widgets/frames.ts";
import { count, moment } from "../wording.ts";
import { moved } from "./outcome.ts";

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
  const chosen = (form: HTMLFormElement) => formText(form, "to") || undefined;
  confirmChange({
    title: `Roll back ${asset.key}`,
    verb: "Roll back",
    atOnce: true,
    choices: () => [
      h("p", "Latest moves to an earlier write, and dependents turn stale. No data is copied or removed."),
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
    foresee: (form) => rollback(asset.key, chosen(form), { dry_run: true }),
    show: effects,
    async perform(form, expect) {
      const { latest, rows, downstream } = await rollback(asset.key, chosen(form), { expect });
      moved(asset.key, `Rolled back ${asset.key}: latest is ${latest}, with ${count(rows, "row")}.`, downstream);
    },
  });
}

function effects({ latest, replaced, rows, written_at, checks, files }: RolledBack): Child {
  const failed = checks.filter(({ result }) => result !== "pass");
  const lines = [
    h("li", `Readers get ${latest} in place of ${replaced}: ${count(rows, "row")}, written ${moment(written_at)}.`),
    failed.length === 0 && h("li", checks.length === 0 ? "It had no checks." : "It passed all its checks."),
    failed.map(({ name, waived, detail }) =>
      h("li", h("strong", `${name} ${waived ? "was waived" : "did not pass"}`), detail && checkDetail(detail)),
    ),
    files.length > 0 && h("li", `Not read again while unchanged: ${files.join(", ")}.`),
  ];
  return card("What would happen", null, h("ul.rows", lines));
}
