/** Finding checks for an asset, trying them on its stored rows, and handing them to others. */

import type { ComponentChildren, VNode } from "preact";
import { check, exportContract, suggest } from "../api/commands.ts";
import { Failure } from "../api/http.ts";
import type { AssetDetail } from "../api/types.ts";
import { redraw } from "../drawing.ts";
import { button, operatorButton } from "../widgets/buttons.tsx";
import { checkList } from "../widgets/checks.tsx";
import { copyButton } from "../widgets/copy.tsx";
import { dialogTitle, openDialog } from "../widgets/dialog.tsx";
import { card } from "../widgets/frames.tsx";
import { storedError } from "../widgets/hints.tsx";

export function checkTools({ key, declared_at }: AssetDetail): VNode {
  const suggested = async () => {
    const said = `Every published write that is stored passes these. Put them in ${declared_at}.`;
    return toCopy(said, (await suggest(key)).code);
  };
  const checked = async () => {
    const checks = (await check(key)).flatMap((asset) => asset.checks);
    return checks.length > 0 ? checkList(checks) : <p>There is nothing to check.</p>;
  };
  const exported = async () => toCopy("It follows the Open Data Contract Standard.", (await exportContract(key)).yaml);
  return card(
    "Checks",
    null,
    <div class="explanation">
      <div class="actions">
        {operatorButton("plus", "Suggest checks", () => show(`Checks for ${key}`, suggested))}
        {operatorButton("check", "Check latest", () => show(`The working tree's checks on ${key}`, checked))}
        {button("destination", "Export the contract", () => show(`The contract of ${key}`, exported))}
      </div>
    </div>,
  );
}

const toCopy = (said: string, text: string) => [
  <div class="spread">
    <p class="muted">{said}</p>
    {copyButton("Copy", text, "Copied.")}
  </div>,
  <pre class="verbatim">{text}</pre>,
];

async function show(title: string, answer: () => Promise<ComponentChildren>): Promise<void> {
  let body: ComponentChildren = <p class="muted">Working on it.</p>;
  openDialog(() => [dialogTitle(title), <div class="dialog-body">{body}</div>]);
  body = await answer().catch((thrown) => {
    const { message, steps } = Failure.from(thrown);
    return storedError({ error: message, steps });
  });
  redraw();
}
