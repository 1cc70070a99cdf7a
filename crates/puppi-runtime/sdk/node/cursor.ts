// The cursor as the engine spells it, and as `ctx.cursorFrom` gives it.

import { moment } from "./moments.js";

export interface Cursor {
  readonly type: string;
  readonly text: string;
}

export function cursorValue(cursor: Cursor | null): unknown {
  if (cursor === null) return null;
  const { type, text } = cursor;
  if (type === "integer") return Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text);
  if (type === "float") return Number(text);
  if (type !== "timestamp") return text;
  const nanos = /\.\d{3}(\d+)/.exec(text)?.[1]?.padEnd(6, "0") ?? "";
  const date = moment(Date.parse(text), nanos);
  // Asked for "everything after" a moment that is cut to milliseconds, a server would repeat the last rows.
  return nanos === "" ? date : Object.defineProperty(date, "toISOString", { value: () => text });
}
