import * as queries from "../api/queries.ts";
import type { Schedule } from "../api/shapes.ts";
import { h, type Tree } from "../dom/tree.ts";
import type { View } from "../shell/view.ts";
import { heading } from "../widgets/frames.ts";
import { assetLink, runLink } from "../widgets/links.ts";
import { empty, loaded } from "../widgets/notices.ts";
import { paged } from "../widgets/pager.ts";
import { table } from "../widgets/table.ts";
import { ago } from "../widgets/time.ts";
import { moment } from "../wording.ts";

export function schedulesView(): View {
  const list = loaded(queries.schedules(), (schedules) =>
    schedules.length === 0
      ? empty(
          "clock",
          "No asset has a schedule",
          'Give one `schedule: { every: "15m" }` or `schedule: { cron: "0 6 * * *" }`, and deploy.',
        )
      : paged(schedules, 100, scheduleTable),
  );
  const title = heading({ title: "Schedules", facts: ["Each runs its asset and what depends on it."] });
  return { title: "Schedules", content: h("div.page", title, h("div.card", list)) };
}

function scheduleTable(schedules: Schedule[]): Tree {
  return table<Schedule>("Schedules", schedules, [
    { title: "Asset", cell: ({ asset }) => h("strong", assetLink(asset)) },
    { title: "Schedule", cell: ({ schedule }) => h("code", schedule), look: "wraps" },
    { title: "Next", cell: ({ next }) => (next ? ago(next) : "never") },
    { title: "In your time zone", cell: ({ next }) => next && moment(next), look: "muted minor" },
    {
      title: "Last run",
      cell: ({ last_run }) => (last_run ? runLink(last_run) : h("span.muted", "none yet")),
      look: "minor",
    },
  ]);
}
