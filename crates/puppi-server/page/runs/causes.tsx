/** Why a run waits, and why its assets were not built. */

import type { ComponentChildren, VNode } from "preact";
import { now } from "../api/live.ts";
import { isAtLeast } from "../api/roles.ts";
import type { Attempt, RunDetail } from "../api/types.ts";
import { parameter } from "../shell/address.ts";
import { attemptState, badge, iconOf } from "../widgets/badges.tsx";
import { checkList, unpassed } from "../widgets/checks.tsx";
import { card } from "../widgets/frames.tsx";
import { storedError } from "../widgets/hints.tsx";
import { joined } from "../widgets/joined.ts";
import { assetAddress, assetLink, assetLinks, runLink, writeLink } from "../widgets/links.tsx";
import { callout, warningList } from "../widgets/notices.tsx";
import { paged } from "../widgets/pager.tsx";
import { count, duration, number } from "../wording.ts";
import { lanes } from "./lanes.ts";

export function runBanners(run: RunDetail): ComponentChildren {
  const others = new Set(lanes(run).flatMap(({ waitsFor }) => waitsFor ?? []));
  const waiting = (other: string) => {
    const keys = lanes(run).flatMap(({ asset, waitsFor }) => (waitsFor === other ? asset : []));
    return callout(
      "busy",
      iconOf("queued"),
      `It waits for run ${other}`,
      <p>
        {runLink(other)} is building {assetLinks(keys)}, and an asset has one attempt at a time.
      </p>,
    );
  };
  const stays = (
    <p>Its process died. What it had published stays, and the attempts that were under way stored nothing.</p>
  );
  return [
    run.status === "interrupted" && callout("bad", iconOf("interrupted"), "The run was interrupted", stays),
    [...others].map(waiting),
    warningList(run.warnings),
  ];
}

/** The chosen asset's attempts, or else the last one of each asset that was not built. */
export function causeCards(run: RunDetail): ComponentChildren {
  const chosen = parameter("asset");
  const draw = (attempts: Attempt[]) => attempts.map((attempt) => attemptCard(attempt, run));
  if (chosen) return draw(run.attempts.filter(({ asset }) => asset === chosen));
  const last = lanes(run).flatMap(({ attempts }) => attempts.at(-1) ?? []);
  const failed = last.filter(({ status }) => ["failed", "failed_by_check", "interrupted"].includes(status));
  const blocked = last.filter(({ status }) => status === "blocked");
  const line = (attempt: Attempt) => (
    <li>
      <strong>{assetLink(attempt.asset)}</strong>
      {storedError(attempt)}
    </li>
  );
  return [
    <div class="stack">{paged(failed, 20, draw, "failed")}</div>,
    blocked.length > 0 &&
      card(
        "Blocked",
        <span class="muted">{count(blocked.length, "asset")}</span>,
        paged(blocked, 10, (page) => <ul class="rows">{page.map(line)}</ul>, "blocked"),
      ),
  ];
}

function attemptCard(attempt: Attempt, run: RunDetail): VNode {
  const { asset, error, checks, retry_at } = attempt;
  const shown = parameter("asset") ? checks : unpassed(checks);
  const isLast = !run.attempts.some((other) => other.asset === asset && other.number > attempt.number);
  const pause = run.status === "running" && isLast && retry_at ? Date.parse(retry_at) - now() : null;
  return (
    <section class="card" aria-label={`Attempt ${attempt.number} at ${asset}`}>
      <header>
        <div class="title">
          <h2>{assetLink(asset)}</h2>
          {badge(attemptState(attempt))}
          {attempt.number > 1 && <span class="muted">attempt {attempt.number}</span>}
          {pause !== null &&
            badge("retrying", `attempt ${attempt.number + 1} ${pause > 0 ? `in ${duration(pause)}` : "is due"}`)}
        </div>
        <span class="muted">{product(attempt)}</span>
      </header>
      {error && <div class="explanation">{storedError(attempt)}</div>}
      {shown.length > 0 && checkList(shown)}
    </section>
  );
}

function product({ asset, materialization: write, rows, batch, checks }: Attempt): ComponentChildren {
  const facts = [
    write && writeLink(asset, write),
    rows !== null && count(rows, "row"),
    batch !== null && `${number(batch)} in this batch`,
    write && unpassed(checks).length > 0 && isAtLeast("operator") && (
      <a href={assetAddress(asset, { tab: "offending", write })}>Offending rows</a>
    ),
  ];
  return joined(facts, " · ");
}
