import type { VNode } from "preact";
import * as queries from "../api/queries.ts";
import type { BriefRun } from "../api/types.ts";
import type { View } from "../shell/view.ts";
import { badge, statusState, toneOf } from "../widgets/badges.tsx";
import { operatorButton } from "../widgets/buttons.tsx";
import { heading } from "../widgets/frames.tsx";
import { deploymentLink, runLink } from "../widgets/links.tsx";
import { empty, loaded } from "../widgets/notices.tsx";
import { pageRange, pager } from "../widgets/pager.tsx";
import { table } from "../widgets/table.tsx";
import { ago } from "../widgets/time.tsx";
import { duration, number } from "../wording.ts";
import { elapsed, STATUSES, selection, TRIGGERS } from "./facts.ts";
import { askToRun } from "./start.tsx";

export function runsView(): View {
  const range = pageRange(25);
  const runs = queries.runs(range);
  const list = loaded(runs, (page) =>
    runs.total === 0
      ? empty("play", "Nothing has been run yet", "Start a run here, or type `puppi run`.")
      : runTable(page),
  );
  const actions = operatorButton("play", "Run", () => askToRun([]), "primary");
  return {
    title: "Runs",
    content: (
      <div class="page">
        {heading({ title: "Runs", actions })}
        <div class="card">
          {list}
          {pager(range, runs.total)}
        </div>
      </div>
    ),
  };
}

function runTable(runs: BriefRun[]): VNode {
  const took = (milliseconds: number | null) => milliseconds !== null && duration(milliseconds);
  return table<BriefRun>(
    "Runs",
    runs,
    [
      { title: "Run", cell: ({ id }) => <strong class="row-link">{id && runLink(id)}</strong> },
      { title: "Status", cell: ({ status }) => badge(statusState(status)) },
      {
        title: "Assets",
        cell: (run) => (
          <span class="value" title={selection(run)}>
            {selection(run)}
          </span>
        ),
        look: "minor",
      },
      { title: "Attempts", cell: outcomes, look: "wide minor" },
      { title: "Started by", cell: ({ trigger }) => TRIGGERS[trigger], look: "minor muted" },
      { title: "Deployment", cell: ({ deployment }) => deployment && deploymentLink(deployment), look: "minor" },
      { title: "Started", cell: ({ started_at }) => ago(started_at), look: "muted" },
      { title: "Took", cell: (run) => took(elapsed(run)), look: "numeric" },
    ],
    ({ id }) => ({ key: String(id) }),
  );
}

function outcomes({ counts }: BriefRun): VNode {
  const present = STATUSES.flatMap((status) =>
    counts[status] ? { state: statusState(status), count: counts[status] } : [],
  );
  return (
    <div class="outcomes">
      <span class="shares">
        {present.map(({ state, count }) => (
          <i class={toneOf(state)} style={{ "flex-grow": String(count) }} />
        ))}
      </span>
      <span class="muted">{present.map(({ state, count }) => `${number(count)} ${state}`).join(", ")}</span>
    </div>
  );
}
