/** The rows that latest was published without, and the ways to replay, mend or discard them. */

import type { ComponentChildren } from "preact";
import { type Consent, replay } from "../api/commands.ts";
import * as queries from "../api/queries.ts";
import type { AssetDetail, Finding, Replayed } from "../api/types.ts";
import { operatorButton } from "../widgets/buttons.tsx";
import { confirmChange } from "../widgets/change.tsx";
import { field, formText } from "../widgets/fields.tsx";
import { card } from "../widgets/frames.tsx";
import { empty, loaded } from "../widgets/notices.tsx";
import { count } from "../wording.ts";
import { findingCard, rowsShown } from "./offending.tsx";
import { moved } from "./outcome.tsx";
import { findWrite } from "./writes.tsx";

type Way = "Replay" | "Mend" | "Discard";

export function setAsideTab(asset: AssetDetail): ComponentChildren {
  const latest = findWrite(asset, asset.latest);
  if (!latest || asset.set_aside === 0) {
    return (
      <div class="card">{empty("check", "No rows are set aside", "Latest lacks none of the rows that were read.")}</div>
    );
  }
  const ways = ({ detail }: Finding) => {
    const alike = `"@detail" = '${detail?.replaceAll("'", "''")}'`;
    return [
      operatorButton("arrow", "Mend", () => askToReplay(asset, "Mend", alike)),
      operatorButton("cross", "Discard", () => askToReplay(asset, "Discard", alike)),
    ];
  };
  return [
    card(
      `${count(asset.set_aside, "row")} set aside`,
      operatorButton("play", "Replay", () => askToReplay(asset, "Replay", ""), "primary"),
      <p class="note">Readers get {latest.id} without them. A replay publishes those that now pass.</p>,
    ),
    loaded(queries.evidence(asset, latest, rowsShown()), ({ set_aside }) =>
      set_aside.map((finding) => findingCard(finding, latest, ways(finding))),
    ),
  ];
}

function askToReplay({ key }: AssetDetail, way: Way, condition: string): void {
  const send = (form: HTMLFormElement, consent: Consent) =>
    replay(key, {
      set: way === "Mend" ? [formText(form, "set")] : [],
      where: formText(form, "where") || null,
      discard: way === "Discard",
      reason: formText(form, "reason") || null,
      ...consent,
    });
  confirmChange({
    title: `${way} rows of ${key}`,
    verb: way,
    choices: () => [
      way === "Mend" &&
        field("Set", <input name="set" required autofocus spellcheck={false} />, "In SQL, such as quantity = 2."),
      field(
        "Where",
        <input name="where" defaultValue={condition} spellcheck={false} />,
        "A SQL condition, such as id = 109. Leave it empty for all the rows.",
      ),
      field(
        way === "Discard" ? "Reason" : "Reason (optional)",
        <textarea name="reason" rows={2} required={way === "Discard"} />,
        "It goes on record in the asset's history.",
      ),
    ],
    foresee: (form) => send(form, { dry_run: true }),
    show: effects,
    async perform(form, expect) {
      const done = await send(form, { expect });
      const said = done.commit
        ? `Latest of ${key} is ${done.latest}, with ${count(done.rows, "row")}. Still set aside: ${count(done.set_aside, "row")}.`
        : `No row passes, so ${key} is as it was.`;
      moved(key, said, done.published > 0 ? done.downstream : []);
    },
  });
}

function effects({ published, replaced, discarded, set_aside, failures }: Replayed): ComponentChildren {
  const outcomes = {
    Published: published,
    "Replaced by a newer row": replaced,
    Discarded: discarded,
    "Still set aside": set_aside,
  };
  const lines = Object.entries(outcomes).filter(([, rows]) => rows > 0);
  return card(
    "What would happen",
    null,
    <ul class="rows">
      {lines.map(([outcome, rows]) => (
        <li>
          {outcome}: {count(rows, "row")}.
        </li>
      ))}
      {failures.map(([origin, check, detail]) => (
        <li class="muted verbatim">
          {origin} fails {check}: {detail}
        </li>
      ))}
    </ul>,
  );
}
