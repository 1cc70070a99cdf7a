import * as queries from "../api/queries.ts";
import type { LogLine, RunDetail } from "../api/shapes.ts";
import { redraw } from "../dom/redraw.ts";
import { h, type Tree } from "../dom/tree.ts";
import { here, parameter } from "../shell/address.ts";
import { card } from "../widgets/frames.ts";
import { icon } from "../widgets/icons.ts";
import { choiceLink } from "../widgets/links.ts";
import { loaded } from "../widgets/notices.ts";
import { pageRange, pager } from "../widgets/pager.ts";
import { clock } from "../wording.ts";

const LINES = 500;
/** How long the log was when it was last drawn, to know which page is its last. */
let seen = { log: "", total: 0 };

export function logCard(run: RunDetail): Tree {
  const asset = parameter("asset");
  const log = `${run.id} ${asset}`;
  const lastPage = seen.log === log ? Math.floor(Math.max(0, seen.total - 1) / LINES) : 0;
  const range = parameter("log") ? pageRange(LINES, "log") : { limit: LINES, offset: lastPage * LINES };
  const lines = queries.logs(run, asset, range);
  const grown = seen.log !== log || seen.total !== lines.total;
  seen = { log, total: lines.total };
  if (grown) redraw();

  const silence = run.status === "running" ? "Nothing has been logged yet." : "Nothing was logged.";
  return card(
    "Log",
    asset && h("nav.chips", choiceLink(here({ asset: null, log: null }), true, `Only ${asset}`, icon("cross"))),
    loaded(lines, (page) =>
      lines.total === 0
        ? h("p.note", silence)
        : [
            h("div.log", { role: "log", "aria-live": "off", tabindex: 0 }, h("div", page.map(line))),
            pager(range, lines.total, "log"),
          ],
    ),
  );
}

function line({ at, asset, attempt, level, message }: LogLine): Tree {
  return h(
    "div.line",
    { "data-level": level },
    h("time", { datetime: at }, clock(at)),
    h("span.origin.clipped", { title: asset }, asset, attempt > 1 && ` #${attempt}`),
    h("span.level", level),
    h("span.verbatim", message),
  );
}
