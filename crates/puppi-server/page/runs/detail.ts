import { cancelRun } from "../api/commands.ts";
import * as queries from "../api/queries.ts";
import type { Attempt, RunDetail } from "../api/shapes.ts";
import { type Child, h, joined, type Tree } from "../dom/tree.ts";
import { parameter } from "../shell/address.ts";
import type { View } from "../shell/view.ts";
import { attemptState, badge, statusState } from "../widgets/badges.ts";
import { button } from "../widgets/buttons.ts";
import { checkList, unpassed } from "../widgets/checks.ts";
import { confirmCommand } from "../widgets/dialog.ts";
import { heading } from "../widgets/frames.ts";
import { hint } from "../widgets/hints.ts";
import { assetAddress, assetLink, deploymentLink, writeLink } from "../widgets/links.ts";
import { loaded } from "../widgets/notices.ts";
import { ago } from "../widgets/time.ts";
import { count, duration, number } from "../wording.ts";
import { elapsed, selection, TRIGGERS } from "./facts.ts";
import { logCard } from "./log.ts";
import { askToRun } from "./start.ts";
import { lanes, timelineCard } from "./timeline.ts";

const FAILURES_SPELT_OUT = 3;

export function runView(id: string): View {
  const page = (run: RunDetail) => [
    header(run),
    h("div.stack", timelineCard(run), h("div.stack", spotlight(run).map(attemptCard)), logCard(run)),
  ];
  return { title: `Run ${id}`, content: h("div.page", loaded(queries.run(id), page)) };
}

function header(run: RunDetail): Tree {
  const took = elapsed(run);
  return heading({
    above: h("a", { href: "/runs" }, "Runs"),
    title: `Run ${run.id}`,
    badges: h("span", { role: "status" }, badge(statusState(run.status))),
    facts: [
      selection(run),
      ["deployment ", deploymentLink(run.deployment)],
      ["started ", ago(run.started_at), ` from the ${TRIGGERS[run.trigger]}`],
      took !== null && duration(took),
    ],
    actions:
      run.status === "running"
        ? button("stop", "Cancel", () => askToCancel(run.id))
        : button("play", "Run again", () => askToRun(run.selectors)),
  });
}

function askToCancel(id: string): void {
  confirmCommand({
    title: `Cancel run ${id}`,
    verb: "Cancel the run",
    body: () => h("p", "Attempts under way are stopped and store nothing. What the run has already published stays."),
    perform: async () => void (await cancelRun(id)),
  });
}

/** The chosen asset's attempts, or else the first few that failed for a reason of their own. */
function spotlight(run: RunDetail): Attempt[] {
  const chosen = parameter("asset");
  if (chosen) return run.attempts.filter(({ asset }) => asset === chosen);
  const failed = lanes(run).filter(({ last }) => last.status === "failed" || last.status === "failed_by_check");
  return failed.slice(0, FAILURES_SPELT_OUT).map(({ last }) => last);
}

function attemptCard(attempt: Attempt): Tree {
  const { asset, error, checks } = attempt;
  const retry = attempt.number > 1 && h("span.muted", `attempt ${attempt.number}`);
  const shown = parameter("asset") ? checks : unpassed(checks);
  return h(
    "section.card",
    { "aria-label": `Attempt ${attempt.number} at ${asset}` },
    h(
      "header",
      h("div.title", h("h2", assetLink(asset)), badge(attemptState(attempt)), retry),
      h("span.muted", product(attempt)),
    ),
    error && h("pre.error", attempt.steps.length > 0 ? error.replace(/\nhint: .*$/, "") : error),
    hint(attempt.steps),
    shown.length > 0 && checkList(shown),
  );
}

function product({ asset, materialization: write, rows, batch, checks }: Attempt): Child {
  const facts = [
    write && writeLink(asset, write),
    rows !== null && count(rows, "row"),
    batch !== null && `${number(batch)} in this batch`,
    write &&
      unpassed(checks).length > 0 &&
      h("a", { href: assetAddress(asset, { tab: "offending", write }) }, "Offending rows"),
  ];
  return joined(facts, " · ");
}
