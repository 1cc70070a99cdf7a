/** A run's attempts against time, one lane for each asset. */

import type { Attempt, RunDetail } from "../api/shapes.ts";
import { memo } from "../dom/memo.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { here, parameter } from "../shell/address.ts";
import { attemptState, iconOf, statusState, toneOf } from "../widgets/badges.ts";
import { card } from "../widgets/frames.ts";
import { choiceLink } from "../widgets/links.ts";
import { paged } from "../widgets/pager.ts";
import { duration, number } from "../wording.ts";
import { elapsed, STATUSES } from "./facts.ts";

interface Lane {
  attempts: Attempt[];
  last: Attempt;
}

/** In milliseconds: when the axis begins, and how much it covers. */
interface Axis {
  start: number;
  length: number;
}

const DIVISIONS = 4;
/** Round lengths for a division: of milliseconds, then seconds, minutes and hours. */
const STEPS = [
  ...[1, 2, 5, 10, 15, 25, 50, 75, 100, 150, 200, 300, 400, 500, 700],
  ...[1000, 60_000].flatMap((unit) => [1, 1.5, 2, 3, 5, 8, 10, 15, 20, 30, 45].map((step) => step * unit)),
];
const HOUR = 3_600_000;

export const lanes = memo((run: RunDetail): Lane[] => {
  const byAsset = new Map<string, Lane>();
  for (const attempt of run.attempts) {
    byAsset.set(attempt.asset, { attempts: [...(byAsset.get(attempt.asset)?.attempts ?? []), attempt], last: attempt });
  }
  return [...byAsset.values()];
});

export function timelineCard(run: RunDetail): Tree {
  const [all, status, axis] = [lanes(run), parameter("status"), axisOf(run)];
  const shown = all.filter(({ last }) => !status || last.status === status);
  const ticks = Array.from({ length: DIVISIONS + 1 }, (_, index) =>
    h("span", index === 0 ? "0" : duration((axis.length * index) / DIVISIONS)),
  );
  const chart = (page: Lane[]) =>
    h(
      "div.timeline",
      h("div.lane.axis", { "aria-hidden": true }, h("span.ticks", ticks)),
      page.map((each) => lane(each, axis)),
    );
  return card(
    "Timeline",
    h("nav.chips", { "aria-label": "Filters" }, filters(all, status)),
    all.length === 0
      ? h("p.note", run.status === "running" ? "Waiting for the first attempt." : "The run made no attempt.")
      : paged(shown, 100, chart),
  );
}

function filters(all: Lane[], chosen: string | null): Child {
  return STATUSES.map((status) => {
    const [count, state] = [all.filter(({ last }) => last.status === status).length, statusState(status)];
    const address = here({ status: status === chosen ? null : status, page: null });
    const label = [h("span.toned", { class: toneOf(state) }, iconOf(state)), `${number(count)} ${state}`];
    return (count > 0 || status === chosen) && choiceLink(address, status === chosen, label);
  });
}

function axisOf(run: RunDetail): Axis {
  const start = Date.parse(run.started_at);
  // The attempts count too, since this browser's clock may be behind the server's.
  const needed = run.attempts.reduce(
    (most, attempt) => Math.max(most, Date.parse(attempt.started_at) - start + (elapsed(attempt) ?? 0)),
    elapsed(run) ?? 0,
  );
  const step = STEPS.find((step) => step * DIVISIONS >= needed) ?? Math.ceil(needed / DIVISIONS / HOUR) * HOUR;
  return { start, length: step * DIVISIONS };
}

function lane({ attempts, last }: Lane, { start, length }: Axis): Tree {
  const chosen = parameter("asset") === last.asset;
  const [state, took] = [attemptState(last), elapsed(last)];
  const share = (milliseconds: number) => `${(100 * milliseconds) / length}%`;
  const bar = (attempt: Attempt) =>
    h("i.span", {
      class: toneOf(statusState(attempt.status)),
      "data-running": attempt.status === "running",
      title: `Attempt ${attempt.number}: ${statusState(attempt.status)}`,
      style: { left: share(Date.parse(attempt.started_at) - start), width: share(elapsed(attempt) ?? 0) },
    });
  return h(
    "a.lane",
    { key: last.asset, href: here({ asset: chosen ? null : last.asset, log: null }), "aria-current": chosen },
    h("span.clipped", { title: last.asset }, last.asset),
    h("span.toned.status", { class: toneOf(state) }, iconOf(state), state),
    h("span.track", attempts.map(bar)),
    h("span.muted.took", took !== null && duration(took)),
  );
}
