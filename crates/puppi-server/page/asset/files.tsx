/** The files that were delivered to a source, and what became of each. */

import type { ComponentChildren } from "preact";
import * as queries from "../api/queries.ts";
import { isAtLeast } from "../api/roles.ts";
import type { AssetDetail, DeliveredFile, DeliveredFiles, FileState } from "../api/types.ts";
import { askToRunAsset } from "../runs/start.tsx";
import { amend, here, parameter } from "../shell/address.ts";
import { badge, type State } from "../widgets/badges.tsx";
import { operatorButton } from "../widgets/buttons.tsx";
import { searchBox } from "../widgets/fields.tsx";
import { card } from "../widgets/frames.tsx";
import { stateChip } from "../widgets/links.tsx";
import { loaded } from "../widgets/notices.tsx";
import { pageRange, pager } from "../widgets/pager.tsx";
import { table } from "../widgets/table.tsx";
import { number } from "../wording.ts";
import { waysOut } from "./banners.tsx";
import { isProposal, proposal } from "./proposal.tsx";
import { findWrite } from "./writes.tsx";

const STATES: [FileState, State][] = [
  ["held", "held"],
  ["waiting", "waiting"],
  ["rejected", "rejected"],
  ["rolled_back", "rolled back"],
  ["published", "published"],
];

export function filesTab(asset: AssetDetail): ComponentChildren {
  const [chosen, name, range] = [parameter("state"), parameter("name"), pageRange(100)];
  const found = queries.deliveredFiles(asset, { state: chosen, name }, range);
  const counts: DeliveredFiles["counts"] = (found.value ?? found.earlier)?.counts ?? {};
  const total = STATES.reduce((sum, [state]) => sum + ((chosen ?? state) === state ? (counts[state] ?? 0) : 0), 0);
  const chips = STATES.map(([state, look]) =>
    stateChip(here({ state: state === chosen ? null : state, from: null }), state === chosen, look, counts[state] ?? 0),
  );
  const held = findWrite(asset, asset.held);
  const proposes = held && isAtLeast("operator") && queries.evidence(asset, held, 0).value?.steps.some(isProposal);
  return [
    card(
      "Files",
      [
        <nav class="chips" aria-label="Filters">
          {chips}
        </nav>,
        searchBox("Search the files", "Search by name", name, (text) => amend({ name: text, from: null })),
      ],
      loaded(found, ({ files }) =>
        files.length > 0 ? (
          fileTable(asset, files)
        ) : (
          <p class="note">{chosen || name ? "No file matches." : "No file has been read yet."}</p>
        ),
      ),
      pager(range, total),
    ),
    proposes && card("Proposed schema", null, <div class="explanation">{proposal(asset)}</div>),
  ];
}

function fileTable(asset: AssetDetail, files: DeliveredFile[]): ComponentChildren {
  const state = ({ state, changed }: DeliveredFile) => (
    <span class="badges">
      {STATES.map(([own, look]) => own === state && badge(look))}
      {changed && badge("changed")}
    </span>
  );
  const actions = ({ name, state, held_write }: DeliveredFile) => {
    const write = findWrite(asset, held_write);
    const isRefused = state === "rejected" || state === "rolled_back";
    return (
      <div class="actions">
        {write && waysOut(asset, write)}
        {isRefused && operatorButton("undo", "Read again", () => askToRunAsset(asset, name))}
      </div>
    );
  };
  return (
    <div class="files">
      {table<DeliveredFile>("Files", files, [
        { title: "File", cell: ({ name }) => <span class="key">{name}</span>, look: "wide" },
        { title: "State", cell: state },
        { title: "Rows", cell: ({ rows }) => rows !== null && number(rows), look: "numeric minor" },
        { title: <span class="unseen">Actions</span>, cell: actions },
      ])}
    </div>
  );
}
