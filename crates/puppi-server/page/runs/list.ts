import * as queries from "../api/queries.ts";
import type { BriefRun } from "../api/shapes.ts";
import { h, type Tree } from "../dom/tree.ts";
import type { View } from "../shell/view.ts";
import { badge, statusState, toneOf } from "../widgets/badges.ts";
import { button } from "../widgets/buttons.ts";
import { heading } from "../widgets/frames.ts";
import { deploymentLink, runLink } from "../widgets/links.ts";
import { empty, loaded } from "../widgets/notices.ts";
import { pageRange, pager } from "../widgets/pager.ts";
import { table } from "../widgets/table.ts";
import { ago } from "../widgets/time.ts";
import { duration, number } from "../wording.ts";
import { elapsed, STATUSES, selection, TRIGGERS } from "./facts.ts";
import { askToRun } from "./start.ts";

export function runsView(): View {
  const range = pageRange(25);
  const runs = queries.runs(range);
  const list = loaded(runs, (page) =>
    runs.total === 0
      ? empty("play", "Nothing has been run yet", "Start a run here, or type `puppi run`.")
      : [runTable(page), pager(range, runs.total)],
  );
  const actions = button("play", "Run", () => askToRun([]), "primary");
  return { title: "Runs", content: h("div.page", heading({ title: "Runs", actions }), h("div.card", list)) };
}

function runTable(runs: BriefRun[]): Tree {
  const took = (milliseconds: number | null) => milliseconds !== null && duration(milliseconds);
  return table<BriefRun>(
    "Runs",
    runs,
    [
      { title: "Run", cell: ({ id }) => h("strong.row-link", runLink(id)) },
      { title: "Status", cell: ({ status }) => badge(statusState(status)) },
      { title: "Assets", cell: (run) => h("span.value", { title: selection(run) }, selection(run)), look: "minor" },
      { title: "Attempts", cell: outcomes, look: "wide minor" },
      { title: "Started by", cell: ({ trigger }) => TRIGGERS[trigger], look: "minor muted" },
      { title: "Deployment", cell: ({ deployment }) => deploymentLink(deployment), look: "minor" },
      { title: "Started", cell: ({ started_at }) => ago(started_at), look: "muted" },
      { title: "Took", cell: (run) => took(elapsed(run)), look: "numeric" },
    ],
    ({ id }) => ({ key: id }),
  );
}

function outcomes({ counts }: BriefRun): Tree {
  const present = STATUSES.flatMap((status) =>
    counts[status] ? { state: statusState(status), count: counts[status] } : [],
  );
  return h(
    "div.outcomes",
    h(
      "span.shares",
      present.map(({ state, count }) => h("i", { class: toneOf(state), style: { "flex-grow": String(count) } })),
    ),
    h("span.muted", present.map(({ state, count }) => `${number(count)} ${state}`).join(", ")),
  );
}
