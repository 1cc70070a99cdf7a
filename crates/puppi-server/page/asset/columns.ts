/** Declared columns beside observed ones. The server says which break the contract, so its rules are not repeated here. */

import type { AssetDetail, DeclaredColumn, Materialization } from "../api/shapes.ts";
import { type Child, h } from "../dom/tree.ts";
import { badge } from "../widgets/badges.ts";
import { card } from "../widgets/frames.ts";
import { withCode } from "../widgets/hints.ts";
import { table } from "../widgets/table.ts";

export function columnsCard(asset: AssetDetail, write: Materialization | undefined): Child {
  const declared = new Map(asset.schema?.map((column) => [column.name, spell(column)]));
  const observed = new Map(write?.columns.map(({ name, type }) => [name, type]));
  const names = [...new Set([...declared.keys(), ...observed.keys()])];
  if (names.length === 0) return null;

  const broken = new Set(write?.mismatches);
  const verdict = (name: string) => badge(broken.has(name) ? "mismatch" : declared.has(name) ? "matches" : "extra");
  const type = (spelling: string | undefined, otherwise: string) =>
    spelling ? h("code", spelling) : h("span.muted", otherwise);
  return card(
    "Columns",
    write && h("span.muted", `as observed in ${write.id}`),
    table<string>(
      "Columns",
      names,
      [
        { title: "Column", cell: (name) => h("strong.value", { title: name }, name) },
        { title: "Declared", cell: (name) => type(declared.get(name), "–") },
        { title: "Observed", cell: (name) => type(observed.get(name), write ? "absent" : "–"), look: "wide" },
        { title: h("span.unseen", "Verdict"), cell: (name) => asset.schema && write && verdict(name), look: "numeric" },
      ],
      (name) => ({ class: broken.has(name) ? "marked bad" : null }),
    ),
    !asset.schema && h("p.note", withCode(`It declares no schema. \`puppi schema ${asset.key}\` prints one to paste.`)),
  );
}

function spell({ type, nullable, optional }: DeclaredColumn): string {
  return `${type}${nullable ? "|null" : ""}${optional ? " (optional)" : ""}`;
}
