// The cursor as the engine spells it, and as `ctx.cursorFrom` gives it.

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
  const moment = new Date(text);
  // A Date holds only milliseconds. Asked for "everything after" the shortened moment, a server would repeat the last rows.
  return /\.\d{4}/.test(text) ? Object.defineProperty(moment, "toISOString", { value: () => text }) : moment;
}
