/** What is said once an asset's latest has been moved by hand. */

import { startRun } from "../api/commands.ts";
import { type Child, h } from "../dom/tree.ts";
import { go } from "../shell/address.ts";
import { confirmCommand } from "../widgets/dialog.ts";
import { icon } from "../widgets/icons.ts";
import { assetAddress, assetLinks } from "../widgets/links.ts";
import { toast } from "../widgets/toast.ts";
import { count, sentence } from "../wording.ts";

export function warningList(warnings: string[]): Child {
  return warnings.map((warning) =>
    h("div.callout.warn", icon("alert"), h("div", h("p.verbatim", `${sentence(warning)}.`))),
  );
}

/** The dependents are named one by one, since `key+` would run the asset itself again. */
export function moved(key: string, said: string, downstream: string[], warnings: string[] = []): void {
  go(assetAddress(key, { tab: "history" }));
  if (downstream.length === 0) {
    toast([said, ...warnings.map(sentence)].join(" "));
    return;
  }
  confirmCommand({
    title: `Build on ${key}`,
    verb: `Run ${count(downstream.length, "asset")}`,
    body: () => [h("p", said), warningList(warnings), h("p", "Built on what it had before: ", assetLinks(downstream))],
    perform: async () => go(`/runs/${(await startRun({ selectors: downstream })).id}`),
  });
}
