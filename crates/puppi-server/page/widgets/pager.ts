/** Pages of a long list. The page's number is in the address, under `name`. */

import type { Range } from "../api/queries.ts";
import { type Child, h } from "../dom/tree.ts";
import { go, here, parameter } from "../shell/address.ts";
import { number } from "../wording.ts";
import { type IconName, icon } from "./icons.ts";

export function pageRange(limit: number, name = "page"): Range {
  const page = Number(parameter(name));
  return { limit, offset: Number.isSafeInteger(page) && page > 0 ? (page - 1) * limit : 0 };
}

export function pager({ offset, limit }: Range, total: number, name = "page"): Child {
  if (offset === 0 && total <= limit) return null;
  const [page, last] = [offset / limit + 1, Math.max(1, Math.ceil(total / limit))];
  // Not `disabled`, which would drop the keyboard's focus on reaching the last page.
  const turn = (shape: IconName, label: string, to: number) => {
    const possible = to >= 1 && to <= last;
    const click = () => possible && go(here({ [name]: to }));
    return h("button.icon-button", { "aria-label": label, "aria-disabled": !possible, on: { click } }, icon(shape));
  };
  const shown = offset < total ? `${number(offset + 1)}–${number(Math.min(offset + limit, total))}` : "None";
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span", `${shown} of ${number(total)}`),
    turn("left", "Previous page", Math.min(page - 1, last)),
    turn("right", "Next page", page + 1),
  );
}

/** For a list that the page holds whole. */
export function paged<Item>(items: Item[], limit: number, draw: (items: Item[]) => Child, name = "page"): Child {
  const range = pageRange(limit, name);
  return [draw(items.slice(range.offset, range.offset + limit)), pager(range, items.length, name)];
}
