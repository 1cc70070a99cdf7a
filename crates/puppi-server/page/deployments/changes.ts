import type { Changes, SchemaChange } from "../api/shapes.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { badge, type State } from "../widgets/badges.ts";
import { assetLink } from "../widgets/links.ts";
import { shift } from "../widgets/values.ts";

export function changeList({ added, removed, changed }: Changes): Tree {
  if (added.length + removed.length + changed.length === 0)
    return h("p.note", "No asset was added, removed or changed.");
  const line = (state: State, name: Child, detail?: Child) =>
    h("li", h("div.spread", h("strong", name), badge(state)), detail);
  return h(
    "ul.rows.changes",
    changed.map(({ key, schema }) =>
      line(
        "changed",
        assetLink(key),
        schema.length > 0 ? schema.map(columnChange) : h("p.muted", "Its code or settings, with the same schema."),
      ),
    ),
    removed.map((key) => line("removed", key)),
    added.map((key) => line("added", assetLink(key))),
  );
}

function columnChange({ column, before, after, breaking }: SchemaChange): Tree {
  return h(
    "p.column-change",
    h("code", column),
    h("code", shift(before ?? "not declared", after ?? "not declared")),
    breaking && badge("breaking"),
  );
}
