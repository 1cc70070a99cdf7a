/** How an environment differs from its parent, asset by asset. */

import type { ComponentChildren, VNode } from "preact";
import { deleteEnvironment, refreshEnvironment } from "../api/commands.ts";
import { switchTo } from "../api/environment.ts";
import * as queries from "../api/queries.ts";
import type { Review, ReviewedAsset } from "../api/types.ts";
import { rowsOf, SORTS } from "../asset/changed-rows.tsx";
import { columnChange } from "../deployments/changes.tsx";
import type { View } from "../shell/view.ts";
import { badge, iconOf } from "../widgets/badges.tsx";
import { adminButton } from "../widgets/buttons.tsx";
import { checkList, unpassed } from "../widgets/checks.tsx";
import { confirmCommand } from "../widgets/dialog.tsx";
import { card, figures, heading } from "../widgets/frames.tsx";
import { callout, empty, loaded } from "../widgets/notices.tsx";
import { paged } from "../widgets/pager.tsx";
import { toast } from "../widgets/toast.tsx";
import { count, number, sentence } from "../wording.ts";
import { askToPromote } from "./promote.tsx";

export function reviewView(name: string): View {
  const all = queries.environments().value;
  const parent = all?.find((own) => own.name === name)?.parent ?? "prod";
  const sides = [name, parent].map((env) =>
    queries.assetsOf(env).value?.map((own) => [own.latest, own.held, own.failure?.run]),
  );
  const review = queries.review(name, JSON.stringify([all, sides]));
  const actions = [
    adminButton("cross", "Delete", () => askToDelete(name)),
    adminButton("undo", "Refresh", () => askToRefresh(name, parent)),
    adminButton("arrow", "Promote", () => askToPromote(name), "primary"),
  ];
  return {
    title: name,
    content: (
      <div class="page">
        {heading({
          above: <a href="/environments">Environments</a>,
          title: name,
          facts: [`compared with ${parent}`],
          actions,
        })}
        <div class="stack">{loaded(review, (found) => findings(name, found))}</div>
      </div>
    ),
  };
}

function findings(name: string, { assets, removed, quarantined, broken_destinations }: Review): ComponentChildren {
  const warning = (title: string, text: string) => callout("warn", iconOf("warning"), title, <p>{sentence(text)}.</p>);
  if (assets.length + removed.length === 0)
    return (
      <div class="card">
        {empty("layers", "Nothing differs", `\`puppi deploy --env ${name}\` gives it your changes.`)}
      </div>
    );
  return [
    quarantined.map((key) => warning(`${key} would be quarantined`, "its stored rows do not fit its new schema")),
    broken_destinations.map(({ key, reason }) => warning(`${key} would break`, reason)),
    removed.length > 0 && warning(`${count(removed.length, "asset")} would be removed`, removed.join(", ")),
    paged(assets, 20, (page) => page.map(assetCard)),
  ];
}

function assetCard({ key, code, state, reason, checks, schema, rows_before, rows_after, diff }: ReviewedAsset): VNode {
  const [rows, faults] = [diff?.by_key, unpassed(checks)];
  const size = (own: number | null) => (own === null ? "none" : number(own));
  return card(
    key,
    <span class="badges">{[code !== "unchanged" && badge(code), badge(state)]}</span>,
    figures([
      ["Rows", `${size(rows_before)} → ${size(rows_after)}`],
      ["Checks passed", `${checks.length - faults.length} of ${checks.length}`],
      ["Matched by", rows ? rows.key.join(", ") || "whole rows" : "nothing to compare"],
    ]),
    (reason || schema.length > 0) && (
      <div class="explanation">
        {[reason && <p class="verbatim">{reason}</p>, schema.map((own) => columnChange(own, "no column"))]}
      </div>
    ),
    faults.length > 0 && checkList(faults),
    diff &&
      SORTS.map(
        (sort) =>
          Boolean(rows?.[sort]) && [
            <p class="note">{badge(sort, `${count(rows?.[sort] ?? 0, "row")} ${sort}`)}</p>,
            rowsOf(diff, sort, 0),
          ],
      ),
  );
}

function askToRefresh(name: string, parent: string): void {
  confirmCommand({
    title: `Refresh ${name}`,
    verb: "Refresh",
    body: () => (
      <p>
        It takes each write that {parent} has published since, in the place of its own. If {parent} has had a deploy, it
        takes that too.
      </p>
    ),
    async perform() {
      const { taken, activated, deployment } = await refreshEnvironment(name);
      toast(`${name} has taken ${count(taken.length, "write")}${activated ? ` and ${deployment}` : ""}.`);
    },
  });
}

function askToDelete(name: string): void {
  confirmCommand({
    title: `Delete ${name}`,
    verb: `Delete ${name}`,
    body: () => <p>The writes that only it has cannot be had back.</p>,
    async perform() {
      await deleteEnvironment(name);
      switchTo("prod", "/environments");
    },
  });
}
