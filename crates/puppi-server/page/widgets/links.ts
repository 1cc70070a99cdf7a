import { type Query, withQuery } from "../api/paths.ts";
import { type Child, h, joined, type Tree } from "../dom/tree.ts";
import { number } from "../wording.ts";

export const assetAddress = (key: string, query: Query = {}) => withQuery(`/assets/${key}`, query);

export const assetLink = (key: string): Tree => h("a", { href: assetAddress(key) }, key);
export const writeLink = (key: string, id: string): Tree => h("a", { href: assetAddress(key, { write: id }) }, id);
export const deploymentLink = (id: string): Tree => h("a", { href: `/deployments/${id}` }, id);
export const runLink = (id: string, asset?: string): Tree => h("a", { href: withQuery(`/runs/${id}`, { asset }) }, id);

export function assetLinks(keys: string[], most = 6): Child {
  const rest = keys.length - most;
  return [joined(keys.slice(0, most).map(assetLink), ", "), rest > 0 && ` and ${number(rest)} more`];
}

/** One of a row of links that switch or filter a view. */
export function choiceLink(href: string, chosen: boolean, ...label: Child[]): Tree {
  return h("a", { href, "aria-current": chosen ? "true" : null }, label);
}
