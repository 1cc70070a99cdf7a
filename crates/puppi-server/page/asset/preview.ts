import * as queries from "../api/queries.ts";
import type { AssetDetail, Preview } from "../api/shapes.ts";
import { type Child, h } from "../dom/tree.ts";
import { empty, loaded } from "../widgets/notices.ts";
import { pageRange, pager } from "../widgets/pager.ts";
import { type TableColumn, table } from "../widgets/table.ts";
import { textValue } from "../widgets/values.ts";
import { number } from "../wording.ts";
import { noWrite, shownWrite } from "./writes.ts";

export function previewTab(asset: AssetDetail): Child {
  const write = shownWrite(asset);
  if (!write) return h("div.card", noWrite());
  const range = pageRange(50);
  return h(
    "div.card.preview",
    loaded(queries.preview(asset.key, write.id, range), (preview) =>
      preview.total === 0
        ? empty("model", "No rows", `${preview.materialization} is empty.`)
        : [table(`Rows of ${preview.materialization}`, preview.rows, columns(preview)), pager(range, preview.total)],
    ),
  );
}

function columns({ columns, offset }: Preview): TableColumn<(string | null)[]>[] {
  return [
    { title: h("span.unseen", "Row"), cell: (_, index) => number(offset + index + 1), look: "numeric muted ordinal" },
    ...columns.map(({ name, type }, place) => ({
      title: [h("span.value", name), h("code", type)],
      cell: (row: (string | null)[]) => textValue(row[place] ?? null),
      look: /^(integer|float|decimal)/.test(type) ? "data numeric" : "data",
    })),
    // Takes the spare width, so that a few columns stay close together.
    { title: null, cell: () => null, look: "filler" },
  ];
}
