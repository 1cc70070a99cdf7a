// `ctx.rows`: a real array while that is small, and a paged view that acts like one beyond that.

import { inspect } from "node:util";
import type { Row } from "./api.js";

const REAL_ARRAY_ROWS = 100_000;
const PAGE_ROWS = 8192;
const KEPT_PAGES = 3;

/** Gives some rows, at least one, starting at a position. */
type Read = (from: number) => Row[];

export function writtenRows(length: number, read: Read): readonly Row[] {
  if (length > REAL_ARRAY_ROWS) return pagedView(length, read);
  let rows: Row[] = [];
  while (rows.length < length) rows = rows.concat(read(rows.length));
  return rows;
}

function pagedView(length: number, read: Read): readonly Row[] {
  const pages: { from: number; rows: Row[] }[] = [];
  const rowAt = (index: number): Row => {
    for (const { from, rows } of pages) {
      if (index >= from && index < from + rows.length) return rows[index - from] as Row;
    }
    const after = pages[0] ? pages[0].from + pages[0].rows.length : 0;
    const from = index >= after && index < after + PAGE_ROWS ? after : index - (index % PAGE_ROWS);
    pages.unshift({ from, rows: read(from) });
    pages.splice(KEPT_PAGES);
    return rowAt(index);
  };
  const indexOf = (property: string | symbol) => {
    const index = typeof property === "string" ? Number(property) : Number.NaN;
    return Number.isInteger(index) && index >= 0 && index < length && `${index}` === property ? index : undefined;
  };
  const refuse = () => {
    throw new TypeError("ctx.rows is read-only; copy it first, with [...ctx.rows]");
  };
  const target = Object.defineProperties([] as Row[], {
    [inspect.custom]: { configurable: true, value: () => `[${length} rows, read a page at a time]` },
    [Symbol.iterator]: {
      configurable: true,
      *value() {
        for (let index = 0; index < length; index++) yield rowAt(index);
      },
    },
  });
  return new Proxy(target, {
    get(_, property) {
      const index = indexOf(property);
      if (index !== undefined) return rowAt(index);
      return property === "length" ? length : Reflect.get(target, property);
    },
    has: (_, property) => indexOf(property) !== undefined || property in target,
    ownKeys: () => [...Array.from({ length }, (_, index) => `${index}`), "length"],
    getOwnPropertyDescriptor(_, property) {
      const index = indexOf(property);
      if (index !== undefined) return { get: () => rowAt(index), enumerable: true, configurable: true };
      return property === "length" ? { value: length, writable: true } : undefined;
    },
    set: refuse,
    defineProperty: refuse,
    deleteProperty: refuse,
  });
}
