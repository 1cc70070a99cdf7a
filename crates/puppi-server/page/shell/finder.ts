/** Going to an asset by typing a part of its key. */

import { assets } from "../api/queries.ts";
import { h } from "../dom/tree.ts";
import { search } from "../overview/search.ts";
import { assetBadges } from "../widgets/badges.ts";
import { closeDialog, openDialog } from "../widgets/dialog.ts";
import { typedText } from "../widgets/fields.ts";
import { icon } from "../widgets/icons.ts";
import { assetAddress } from "../widgets/links.ts";
import { loaded } from "../widgets/notices.ts";
import { go } from "./address.ts";

const SHOWN = 10;

export function openFinder(): void {
  let [text, chosen] = ["", 0];
  const found = () => search(assets().value ?? [], text).slice(0, SHOWN);

  const input = (event: Event) => {
    [text, chosen] = [typedText(event), 0];
  };
  const keydown = (event: KeyboardEvent) => {
    const matches = found();
    const [match, step] = [matches[chosen], { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (!match || (!step && event.key !== "Enter")) return;
    event.preventDefault();
    if (step) {
      chosen = (chosen + step + matches.length) % matches.length;
    } else {
      closeDialog();
      go(assetAddress(match.key));
    }
  };

  openDialog(() => [
    h(
      "div.finder",
      icon("search"),
      h("input", {
        id: "dialog-title",
        role: "combobox",
        "aria-label": "Go to an asset",
        "aria-expanded": true,
        "aria-controls": "found",
        "aria-activedescendant": `found-${chosen}`,
        placeholder: "Go to an asset",
        autocomplete: "off",
        spellcheck: "false",
        on: { input, keydown },
      }),
    ),
    loaded(assets(), () => {
      const options = found().map((asset, index) =>
        h(
          "a",
          { href: assetAddress(asset.key), id: `found-${index}`, role: "option", "aria-selected": index === chosen },
          h("span.clipped", asset.key),
          assetBadges(asset),
        ),
      );
      return h(
        "div.found",
        { id: "found", role: "listbox" },
        options.length > 0 ? options : h("p.muted", "No asset matches."),
      );
    }),
  ]);
}
