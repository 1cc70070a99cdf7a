/** The held write against latest, or else latest against what it replaced. */

import * as queries from "../api/queries.ts";
import type { AssetDetail, Diff, Profile, RowDiff } from "../api/shapes.ts";
import { type Child, h, joined, type Tree } from "../dom/tree.ts";
import { here, parameter } from "../shell/address.ts";
import { badge } from "../widgets/badges.ts";
import { card, figures } from "../widgets/frames.ts";
import { choiceLink, writeLink } from "../widgets/links.ts";
import { empty, loaded } from "../widgets/notices.ts";
import { table } from "../widgets/table.ts";
import { jsonValue, shift } from "../widgets/values.ts";
import { number } from "../wording.ts";

export function diffTab(asset: AssetDetail): Child {
  const replacedOne = asset.history.some(
    (event) =>
      event.materialization === asset.latest && "replaced" in event && event.replaced && event.event !== "rolled_back",
  );
  if (!asset.latest || !(asset.held || replacedOne)) {
    return h(
      "div.card",
      empty("layers", "Nothing to compare", "A diff needs a write, and one that was published before it."),
    );
  }
  return loaded(queries.diff(asset, []), (diff) => [sides(asset.key, diff), columnsCard(diff), rowsCard(asset, diff)]);
}

function sides(key: string, { before, after }: Diff): Tree {
  const growth = after.rows - before.rows;
  return h(
    "div.card",
    figures([
      ["Before", h("span.badges", writeLink(key, before.materialization), badge(after.held ? "latest" : "replaced"))],
      ["After", h("span.badges", writeLink(key, after.materialization), badge(after.held ? "held" : "latest"))],
      ["Rows", `${number(before.rows)} → ${number(after.rows)}`],
      ["Change", growth === 0 ? "none" : `${growth > 0 ? "+" : "−"}${number(Math.abs(growth))}`],
    ]),
  );
}

function columnsCard({ columns }: Diff): Tree {
  type Column = Diff["columns"][number];
  const measure = (title: string, name: keyof Profile) => ({
    title,
    look: "data",
    cell: ({ before, after }: Column) => {
      const [old, now] = [(before ?? after)?.[name], (after ?? before)?.[name]];
      // A column of mixed types, or of nothing but nulls, has no least or greatest value.
      const show = (value: unknown) => (value === null ? "–" : jsonValue(value));
      return JSON.stringify(old) === JSON.stringify(now) ? show(now) : shift(show(old), show(now));
    },
  });
  const title = ({ name, before, after }: Column) =>
    h("span.badges", h("strong.value", name), !before && badge("added"), !after && badge("removed"));
  const measures = [
    measure("Type", "type"),
    measure("Nulls", "nulls"),
    measure("Least", "min"),
    measure("Greatest", "max"),
  ];
  return card("Columns", null, table("Changes to columns", columns, [{ title: "Column", cell: title }, ...measures]));
}

function rowsCard(asset: AssetDetail, { columns }: Diff): Tree {
  const chosen = parameter("key")?.split(",").filter(Boolean) ?? [];
  const shared = columns.filter(({ before, after }) => before && after).map(({ name }) => name);
  const toggle = (name: string) => {
    const key = chosen.includes(name) ? chosen.filter((other) => other !== name) : [...chosen, name];
    return choiceLink(here({ key: key.join(",") }), chosen.includes(name), h("span.clipped", name));
  };
  return card(
    "Rows",
    h(
      "nav.chips",
      { "aria-label": "Match rows by" },
      h("span.muted", "Match by"),
      [...new Set([...shared, ...chosen])].map(toggle),
    ),
    chosen.length === 0
      ? h("p.note", "Choose the columns that identify a row, to see which rows were added, removed and changed.")
      : loaded(queries.diff(asset, chosen), ({ by_key }) => by_key && rowChanges(by_key)),
  );
}

function rowChanges(rows: RowDiff): Child {
  type Sample = RowDiff["samples"][number];
  const cells = ({ cells }: Sample) =>
    cells.map(({ column: name, before, after }) =>
      h("div", h("span.muted", `${name}: `), shift(jsonValue(before, true), jsonValue(after, true))),
    );
  const key = ({ key }: Sample) =>
    joined(
      key.map((value) => jsonValue(value)),
      ", ",
    );
  return [
    figures([
      ["Added", number(rows.added)],
      ["Removed", number(rows.removed)],
      ["Changed", number(rows.changed)],
      ["Unchanged", number(rows.unchanged)],
    ]),
    rows.samples.length > 0 &&
      table<Sample>("Changes to rows", rows.samples, [
        { title: "Change", cell: ({ change }) => badge(change) },
        { title: rows.key.join(", "), cell: key, look: "data" },
        { title: rows.changed > 0 && "Values", cell: cells, look: "data wide" },
      ]),
    rows.samples.length < rows.added + rows.removed + rows.changed &&
      h("p.note", "These are the first few of each sort."),
  ];
}
