import { type Child, h, type Props, type Tree } from "../dom/tree.ts";

export interface TableColumn<Row> {
  title: Child;
  cell: (row: Row, index: number) => Child;
  /** `numeric` aligns right, `wide` takes the spare width and wraps, and `minor` is left out on a narrow screen. */
  look?: string;
  cellLook?: (row: Row) => string | false;
}

export function table<Row>(
  label: string,
  rows: Row[],
  columns: TableColumn<Row>[],
  rowProps?: (row: Row) => Props,
): Tree {
  const line = (row: Row, index: number) =>
    h(
      "tr",
      rowProps?.(row) ?? {},
      columns.map(({ cell, look, cellLook }) =>
        h("td", { class: [look, cellLook?.(row)].filter(Boolean).join(" ") }, cell(row, index)),
      ),
    );
  const head = h(
    "tr",
    columns.map(({ title, look }) => h("th", { scope: "col", class: look }, title)),
  );
  return h("div.scroller", h("table", { "aria-label": label }, h("thead", head), h("tbody", rows.map(line))));
}
