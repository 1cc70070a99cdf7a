import type { VNode } from "preact";
import { cancelRun } from "../api/commands.ts";
import * as queries from "../api/queries.ts";
import { isAtLeast } from "../api/roles.ts";
import type { RunDetail } from "../api/types.ts";
import type { View } from "../shell/view.ts";
import { badge, statusState } from "../widgets/badges.tsx";
import { operatorButton } from "../widgets/buttons.tsx";
import { confirmCommand } from "../widgets/dialog.tsx";
import { heading } from "../widgets/frames.tsx";
import { deploymentLink } from "../widgets/links.tsx";
import { loaded } from "../widgets/notices.tsx";
import { ago } from "../widgets/time.tsx";
import { duration } from "../wording.ts";
import { causeCards, runBanners } from "./causes.tsx";
import { elapsed, selection, TRIGGERS } from "./facts.ts";
import { logCard } from "./log.tsx";
import { askToRun } from "./start.tsx";
import { timelineCard } from "./timeline.tsx";

export function runView(id: string): View {
  const page = (run: RunDetail) => [
    header(id, run),
    <div class="banners">{runBanners(run)}</div>,
    <div class="stack">
      {timelineCard(run)}
      {causeCards(run)}
      {isAtLeast("operator") && logCard(run)}
    </div>,
  ];
  return { title: `Run ${id}`, content: <div class="page">{loaded(queries.run(id), page)}</div> };
}

function header(id: string, run: RunDetail): VNode {
  const took = elapsed(run);
  return heading({
    above: <a href="/runs">Runs</a>,
    title: `Run ${id}`,
    badges: <span role="status">{badge(statusState(run.status))}</span>,
    facts: [
      selection(run),
      run.force && "forced",
      run.full_refresh && "full refresh",
      run.deployment && ["deployment ", deploymentLink(run.deployment)],
      ["started ", ago(run.started_at), ` from the ${TRIGGERS[run.trigger]}`],
      took !== null && duration(took),
    ],
    actions:
      run.status === "running"
        ? operatorButton("stop", "Cancel", () => askToCancel(id))
        : operatorButton("play", "Run again", () => askToRun(run.selectors, run)),
  });
}

function askToCancel(id: string): void {
  confirmCommand({
    title: `Cancel run ${id}`,
    verb: "Cancel the run",
    body: () => <p>Attempts under way are stopped and store nothing. What the run has already published stays.</p>,
    perform: async () => void (await cancelRun(id)),
  });
}
