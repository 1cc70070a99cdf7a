/** What is wrong with a write, and in which rows. */

import * as queries from "../api/queries.ts";
import type { AssetDetail, Finding, Materialization, Step } from "../api/shapes.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { here, parameter } from "../shell/address.ts";
import { badge, checkState } from "../widgets/badges.ts";
import { iconButton } from "../widgets/buttons.ts";
import { card } from "../widgets/frames.ts";
import { hint } from "../widgets/hints.ts";
import { empty, loaded } from "../widgets/notices.ts";
import { type TableColumn, table } from "../widgets/table.ts";
import { toast } from "../widgets/toast.ts";
import { jsonValue } from "../widgets/values.ts";
import { count, number } from "../wording.ts";
import { noWrite, shownWrite } from "./writes.ts";

const [FEW, MANY] = [10, 200];

export function offendingTab(asset: AssetDetail): Child {
  const write = shownWrite(asset);
  if (!write) return h("div.card", noWrite());
  return loaded(
    queries.evidence(
      asset.key,
      write,
      parameter("rows") === "more" ? MANY : FEW,
      `${asset.latest} ${asset.held_writes}`,
    ),
    ({ findings, steps }) =>
      findings.length === 0
        ? h("div.card", empty("check", "No offending rows", `No check finds fault with ${write.id}.`))
        : [findings.map((finding) => findingCard(finding, write)), steps.length > 0 && stepsCard(asset, write, steps)],
  );
}

function stepsCard(asset: AssetDetail, write: Materialization, steps: Step[]): Tree {
  const isProposal = ({ action }: Step) => action?.type === "show_schema";
  const proposes = steps.some(isProposal) && write.id === (asset.held ?? asset.latest);
  return card(
    "What you can do",
    null,
    h(
      "div.explanation",
      hint(steps.filter((step) => !isProposal(step))),
      proposes &&
        loaded(queries.proposedSchema(asset), ({ declaration }) => [
          h("p.muted", "Or deploy this schema, which fits it:"),
          h("pre.verbatim", declaration),
        ]),
    ),
  );
}

function findingCard(finding: Finding, write: Materialization): Tree {
  const { check, detail, steps, rows, query } = finding;
  return h(
    "section.card.finding",
    { "aria-label": check },
    h(
      "header",
      h("div.title", h("h2", check), badge(checkState(finding))),
      finding.count !== null && h("span.muted", `${number(finding.count)} of ${count(write.rows, "row")}`),
    ),
    (detail || steps.length > 0) && h("div.explanation", h("p.verbatim", detail), hint(steps)),
    rows.length > 0 && table(`Rows that fail ${check}`, rows, columns(finding, write)),
    rows.length > 0 &&
      rows.length < (finding.count ?? 0) &&
      h(
        "p.note",
        `These are the first ${number(rows.length)}. `,
        rows.length === FEW && h("a", { href: here({ rows: "more" }) }, "Show more"),
      ),
    query && queryLine(query),
  );
}

function columns(
  { rows, places, columns: atFault }: Finding,
  write: Materialization,
): TableColumn<Record<string, unknown>>[] {
  // An object lists keys that look like numbers first, so the order is taken from the write.
  const present = Object.keys(rows[0] ?? {});
  const names = new Set([
    ...write.columns.map(({ name }) => name).filter((name) => present.includes(name)),
    ...present,
  ]);
  const cells = [...names].map((name): TableColumn<Record<string, unknown>> => {
    const offends = atFault.includes(name);
    return {
      title: h("span.value", name),
      cell: (row) => jsonValue(row[name], offends),
      look: "data",
      cellLook: () => offends && "marked bad",
    };
  });
  return places.length > 0 ? [{ title: "Where", cell: (_, index) => places[index], look: "muted" }, ...cells] : cells;
}

function queryLine(query: string): Tree {
  const command = `puppi query '${query.replaceAll("'", "'\\''")}'`;
  const copy = () =>
    navigator.clipboard.writeText(command).then(() => toast("Copied as a command that selects every offending row."));
  // Browsers offer the clipboard only on loopback and over HTTPS.
  return h("footer.query", h("code", query), isSecureContext && iconButton("copy", "Copy as a command", copy));
}
