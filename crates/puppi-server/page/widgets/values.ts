/** Users' values. Null must not look like the text "null", nor the text "1" like the number. */

import { type Child, h, type Tree } from "../dom/tree.ts";

const LONGEST = 2000;

export function textValue(text: string | null): Tree {
  if (text === null) return h("span.value.null", "null");
  const shown = text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text;
  return h("span.value", { title: shown.length > 40 || shown.includes("\n") ? shown : null }, shown);
}

/** Text is quoted where its type may be what is wrong with it, and where it would not show otherwise. */
export function jsonValue(value: unknown, quoted = false): Tree {
  if (value === null || value === undefined) return textValue(null);
  const plain = typeof value === "string" && !quoted && value !== "" && value === value.trim();
  return textValue(plain ? value : JSON.stringify(value));
}

export function shift(before: Child, after: Child): Tree {
  return h("span.shift", h("del", before), " → ", h("ins", after));
}
