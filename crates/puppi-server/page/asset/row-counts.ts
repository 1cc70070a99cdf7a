import type { AssetDetail, Materialization } from "../api/shapes.ts";
import { h, type Tree } from "../dom/tree.ts";
import { here } from "../shell/address.ts";
import { card } from "../widgets/frames.ts";
import { compact, count, moment } from "../wording.ts";
import { writeState } from "./writes.ts";

const MOST_BARS = 48;
/** With more bars than this, there is no room for a label on each. */
const MOST_LABELS = 12;

export function rowCountCard(asset: AssetDetail, shown: Materialization | undefined): Tree {
  const writes = asset.materializations.slice(0, MOST_BARS).reverse();
  const top = roundUp(Math.max(...writes.map(({ rows }) => rows)));
  const labelled = writes.length <= MOST_LABELS;

  const bar = (write: Materialization) => {
    const label = `${write.id}, ${writeState(asset, write)}: ${count(write.rows, "row")}, ${moment(write.created_at)}`;
    const look = !write.published ? "held hatched" : write.id === asset.latest && write.quarantined ? "bad" : "busy";
    return h(
      "a",
      {
        key: write.id,
        href: here({ write: write.id }),
        title: label,
        "aria-label": label,
        "aria-current": write === shown,
      },
      h(
        "span.bar",
        { class: look, style: { height: `${(100 * write.rows) / top}%` } },
        labelled && h("b", compact(write.rows)),
      ),
      labelled && h("span.id", write.id),
    );
  };
  const key = (look: string, meaning: string) => h("span", h("i.bar", { class: look }), meaning);
  const ends = writes.filter((_, index) => index === 0 || index === writes.length - 1);
  return card(
    "Rows over time",
    asset.role !== "destination" &&
      h(
        "span.legend",
        key("busy", "published"),
        key("held hatched", "held"),
        asset.quarantined && key("bad", "quarantined"),
      ),
    h(
      "div.chart",
      h(
        "div.scale",
        { "aria-hidden": true },
        [top, top / 2, 0].map((tick) => h("span", compact(tick))),
      ),
      h("div.bars", writes.map(bar)),
      h(
        "div.dates.spread",
        ends.map((write) => h("span", moment(write.created_at))),
      ),
    ),
  );
}

/** The next round number whose half is whole and round too. */
function roundUp(rows: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, rows)));
  return (
    [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((step) => step * power).find((top) => top >= rows && top % 2 === 0) ?? rows
  );
}
