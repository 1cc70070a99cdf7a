import { startRun } from "../api/commands.ts";
import type { Asset } from "../api/shapes.ts";
import { type Child, h } from "../dom/tree.ts";
import { go } from "../shell/address.ts";
import { confirmCommand } from "../widgets/dialog.ts";
import { field, formText, option } from "../widgets/fields.ts";
import { withCode } from "../widgets/hints.ts";

export function askToRun(selectors: string[]): void {
  const input = h("input", {
    name: "selectors",
    value: selectors.join(" "),
    placeholder: "Every asset",
    autofocus: true,
    autocomplete: "off",
    spellcheck: "false",
  });
  const help = withCode(
    "Keys, with spaces between. `+key` adds its upstream, `key+` its downstream, and `core/*` is a group.",
  );
  ask("Start a run", field("Assets", input, help), {});
}

export function askToRunAsset({ key, inputs, incremental, role, producer }: Asset): void {
  const scope = (value: string, label: string) =>
    option({ type: "radio", name: "selectors", value, checked: value === key, autofocus: value === key }, label);
  const scopes = h(
    "div.options",
    { role: "radiogroup", "aria-label": "Assets" },
    scope(key, "This asset alone"),
    role !== "destination" && scope(`${key}+`, "With everything downstream"),
    inputs.length > 0 && scope(`+${key}`, "With everything upstream"),
    inputs.length > 0 && role !== "destination" && scope(`+${key}+`, "With both"),
  );
  ask(`Run ${key}`, scopes, {
    refreshable: incremental || role === "destination",
    adoptable: role === "destination",
    rereads: incremental && producer === "file",
  });
}

function ask(title: string, selection: Child, { refreshable = false, adoptable = false, rereads = false }): void {
  confirmCommand({
    title,
    verb: "Start the run",
    body: () => [
      selection,
      option({ type: "checkbox", name: "force" }, "Force", "Also build what is up to date."),
      refreshable &&
        option(
          { type: "checkbox", name: "full_refresh" },
          "Full refresh",
          "Every incremental asset in the run is built from nothing, and every destination gets all of latest again.",
        ),
      adoptable &&
        option(
          { type: "checkbox", name: "adopt" },
          "Adopt",
          "Deliver even if the file or table holds content that puppi did not put there. Replacing it destroys that content.",
        ),
      rereads &&
        field(
          "Read again",
          h("input", { name: "reread", autocomplete: "off", spellcheck: "false" }),
          "A file that was rejected or rolled back, or a pattern for several.",
        ),
    ],
    async perform(form) {
      const { id } = await startRun({
        selectors: formText(form, "selectors").split(/\s+/).filter(Boolean),
        force: formText(form, "force") !== "",
        full_refresh: formText(form, "full_refresh") !== "",
        adopt: formText(form, "adopt") !== "",
        reread: [formText(form, "reread")].filter(Boolean),
      });
      go(`/runs/${id}`);
    },
  });
}
