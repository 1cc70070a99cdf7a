/** Every move of latest and every change of quarantine, with its cause; and the writes that are still stored. */

import { RECENT } from "../api/queries.ts";
import type { AssetDetail, AssetEvent, Check, Materialization } from "../api/shapes.ts";
import { type Child, h, type Tree } from "../dom/tree.ts";
import { badge, type Tone } from "../widgets/badges.ts";
import { unpassed } from "../widgets/checks.ts";
import { card } from "../widgets/frames.ts";
import { type IconName, icon } from "../widgets/icons.ts";
import { deploymentLink, runLink, writeLink } from "../widgets/links.ts";
import { paged } from "../widgets/pager.ts";
import { table } from "../widgets/table.ts";
import { ago } from "../widgets/time.ts";
import { count, number } from "../wording.ts";
import { noWrite, writeState } from "./writes.ts";

export function historyTab(asset: AssetDetail): Child {
  if (asset.history.length === 0) return h("div.card", noWrite());
  const events = paged(asset.history, 25, (page) =>
    h(
      "ol.rows.events",
      page.map((event) => line(asset.key, event)),
    ),
  );
  const writes = paged(asset.materializations, 25, (page) => writeTable(asset, page), "writes");
  const cut = (list: unknown[]) => list.length >= RECENT && h("span.muted", `the newest ${number(RECENT)}`);
  return h(
    "div.pair",
    card("Events", cut(asset.history), events),
    card("Stored writes", cut(asset.materializations), writes),
  );
}

function line(key: string, event: AssetEvent): Tree {
  const [tone, shape, ...words] = describe(key, event);
  return h(
    "li",
    h("span.emblem", { class: tone }, icon(shape)),
    h(
      "div",
      h("p", writeLink(key, event.materialization), " ", words),
      (event.event === "released" || event.event === "rejected") &&
        event.reason &&
        h("blockquote.verbatim", event.reason),
      h("p.muted", ago(event.at), ` · ${event.by}`),
    ),
  );
}

function describe(key: string, event: AssetEvent): [Tone, IconName, ...Child[]] {
  const inRun = (run: string | null) => run && [" in ", runLink(run, key)];
  const replacing = (id: string | null) => id && [", replacing ", writeLink(key, id)];
  const naming = (lead: string, checks: Check[]) =>
    checks.length > 0 && `${lead} ${checks.map(({ name }) => name).join(", ")}`;
  switch (event.event) {
    case "published":
      return [
        "good",
        "check",
        "was published",
        inRun(event.run),
        replacing(event.replaced),
        naming(", with a warning from", unpassed(event.checks)),
      ];
    case "held":
      return [
        "held",
        "pause",
        "was held",
        inRun(event.run),
        naming(
          " by",
          unpassed(event.checks).filter(({ severity }) => severity === "block"),
        ),
      ];
    case "hold_ended":
      return ["quiet", "skip", "is no longer held: ", runLink(event.run, key), " had no more need of it"];
    case "rejected":
      return ["quiet", "cross", "was rejected"];
    case "quarantined":
      return ["bad", "lock", "was quarantined by the schema of ", deploymentLink(event.deployment)];
    case "cleared":
      return ["good", "unlock", "was cleared by ", deploymentLink(event.deployment)];
    case "rechecked":
      return [
        "quiet",
        "layers",
        "was checked again under ",
        deploymentLink(event.deployment),
        event.contract?.result === "fail" && ", and does not fit its schema",
      ];
    case "derived":
      return [
        "busy",
        "layers",
        "was derived from ",
        writeLink(key, event.from),
        `, less ${count(event.dropped, "offending row")}`,
      ];
    case "released":
      return ["busy", "unlock", "was released", replacing(event.replaced), naming(", waiving", event.waived)];
    case "rolled_back":
      return ["warn", "undo", "became latest again by a rollback", replacing(event.replaced)];
    case "removed":
      return ["quiet", "dash", "was removed from storage"];
    default:
      // A tab can outlive an upgrade of the server.
      return ["quiet", "ring", (event as { event: string }).event];
  }
}

function writeTable(asset: AssetDetail, writes: Materialization[]): Tree {
  const rows = ({ rows, batch }: Materialization) => [
    number(rows),
    batch !== null && h("span.muted", ` (+${number(batch)})`),
  ];
  return table<Materialization>("Stored writes", writes, [
    { title: "Write", cell: ({ id }) => writeLink(asset.key, id) },
    { title: "State", cell: (write) => badge(writeState(asset, write)) },
    { title: "Rows", cell: rows, look: "numeric" },
    { title: "Run", cell: ({ run }) => run && runLink(run, asset.key), look: "minor" },
    { title: "Written", cell: ({ created_at }) => ago(created_at), look: "muted" },
  ]);
}
