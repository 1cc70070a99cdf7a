/** A calendar of an asset's partitions, on which a range is backfilled and a held one is opened. */

import type { ComponentChildren, VNode } from "preact";
import { startRun } from "../api/commands.ts";
import { isAtLeast } from "../api/roles.ts";
import type { AssetDetail, PartitionSummary } from "../api/types.ts";
import { go, here, parameter } from "../shell/address.ts";
import { badge, toneOf } from "../widgets/badges.tsx";
import { operatorButton } from "../widgets/buttons.tsx";
import { confirmCommand } from "../widgets/dialog.tsx";
import { field, formText, option } from "../widgets/fields.tsx";
import { card } from "../widgets/frames.tsx";
import { assetAddress, choiceLink } from "../widgets/links.tsx";
import { count } from "../wording.ts";
import { askToRollBack } from "./rollback.tsx";

/** How many letters of a partition's name say which page it is on, and which line. */
const LAYOUTS = { hour: [7, 10], day: [4, 7], month: [0, 4] } as const;
const STATES = ["current", "stale", "missing", "held"] as const;

function grouped(all: PartitionSummary[], letters: number): Map<string, PartitionSummary[]> {
  const groups = new Map<string, PartitionSummary[]>();
  for (const one of all) {
    const name = one.name.slice(0, letters);
    (groups.get(name) ?? groups.set(name, []).get(name))?.push(one);
  }
  return groups;
}

export function partitionsTab(asset: AssetDetail): ComponentChildren {
  const { partitions, partition_counts: counts } = asset;
  if (!counts) return null;
  const [ofPage, ofLine] = LAYOUTS[counts.by];
  const pages = grouped(partitions, ofPage);
  const first = partitions.find(({ state }) => state === "held") ?? partitions.at(-1);
  const shown = parameter("page") ?? (parameter("first") ?? first?.name ?? "").slice(0, ofPage);
  const ends = [parameter("first"), parameter("last")].map((name) => partitions.findIndex((own) => own.name === name));
  const known = ends.filter((place) => place >= 0);
  const chosen = known.length > 0 ? partitions.slice(Math.min(...known), Math.max(...known) + 1) : [];
  const [isChosen, isOpen] = [new Set(chosen), known.length === 1];

  const cell = (one: PartitionSummary, place: number) => {
    const number = Number(one.name.slice(ofLine + 1, ofLine + 3));
    const isAgain = one.name === parameter("first") && isOpen;
    const choice = isAgain ? { first: null } : isOpen ? { last: one.name } : { first: one.name, last: null };
    const label = [one.name, one.state, one.rows !== null && count(one.rows, "row")].filter(Boolean).join(", ");
    return (
      <a
        key={one.name}
        class={`${toneOf(one.state)} ${one.state}`}
        style={place === 0 ? { gridColumnStart: number + (counts.by === "hour" ? 1 : 0) } : undefined}
        href={here({ ...choice, page: shown })}
        aria-label={label}
        aria-current={isChosen.has(one) ? "true" : undefined}
        title={label}
      >
        {number}
      </a>
    );
  };
  const line = ([name, all]: [string, PartitionSummary[]]) => (
    <div class="calendar-line" key={name}>
      <span class="muted">{name}</span>
      <div>{all.map(cell)}</div>
    </div>
  );
  const pageLink = ([name, all]: [string, PartitionSummary[]]) =>
    choiceLink(here({ page: name }), name === shown, all.some(({ held }) => held) ? `${name} (held)` : name);
  return card(
    "Partitions",
    <span class="badges">{STATES.map((state) => badge(state, `${counts[state].toLocaleString("en")} ${state}`))}</span>,
    <div class="explanation">
      {pages.size > 1 && (
        <nav class="tabs calendar-pages" aria-label="Pages of the calendar">
          {[...pages].map(pageLink)}
        </nav>
      )}
      {selection(asset, chosen)}
      <div class="calendar">{[...grouped(pages.get(shown) ?? [], ofLine)].map(line)}</div>
    </div>,
  );
}

function selection(asset: AssetDetail, chosen: PartitionSummary[]): VNode {
  const [first, last] = [chosen[0], chosen.at(-1)];
  const only = first === last ? first : undefined;
  const facts = only && [only.name, only.state, only.rows !== null && count(only.rows, "row"), only.stale_reason];
  const words = first
    ? (facts?.filter(Boolean).join(" · ") ?? `${first.name} to ${last?.name}: ${count(chosen.length, "partition")}`)
    : "Choose a partition, and then another for a range.";
  return (
    <div class="spread calendar-choice">
      <p role="status">{words}</p>
      <div class="actions">
        {only?.held && isAtLeast("operator") && (
          <a class="button" href={assetAddress(asset.key, { tab: "offending", write: only.held })}>
            See why it is held
          </a>
        )}
        {only?.latest && operatorButton("undo", `Roll back ${only.name}`, () => askToRollBack(asset, only.name))}
        {operatorButton("play", "Backfill", () => askToBackfill(asset, first?.name, last?.name), first && "primary")}
      </div>
    </div>
  );
}

function askToBackfill({ key, dependents }: AssetDetail, from = "", to = ""): void {
  const input = (name: string, defaultValue: string) => (
    <input name={name} defaultValue={defaultValue} required autocomplete="off" spellcheck={false} />
  );
  confirmCommand({
    title: `Backfill ${key}`,
    verb: "Start the backfill",
    body: () => [
      <p>Each partition is built again, checked and published by itself. The others stay as they are.</p>,
      field("From", input("from", from)),
      field("To", input("to", to), "This one is included."),
      dependents.length > 0 && option({ type: "checkbox", name: "downstream" }, "With everything downstream"),
    ],
    async perform(form) {
      const selectors = [formText(form, "downstream") ? `${key}+` : key];
      const { id } = await startRun({ selectors, from: formText(form, "from"), to: formText(form, "to") });
      go(`/runs/${id}`);
    },
  });
}
