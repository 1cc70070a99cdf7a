// Rows that `run` returns or yields, in place of emitting them.

import { types } from "node:util";
import { isObject } from "./registry.js";

/** Whatever `run` has given to `ctx.emit`. */
export interface Emitted {
  readonly rows: number;
  readonly first: unknown;
  readonly lastArray: unknown;
}

/** Each row, or array of rows, that is to be stored. `columns` are the declared ones. */
export async function* returnedRows(
  returned: unknown,
  emitted: () => Emitted,
  columns: readonly string[] | null,
): AsyncGenerator<unknown> {
  if (!isObject(returned)) return;
  if (types.isGeneratorObject(returned)) return yield* returned;
  // The results of `ctx.query` and of database clients have their rows under this name.
  const given = Array.isArray(returned.rows) ? returned.rows : returned;
  const list = Array.isArray(given) || types.isSet(given) ? await settled([...(given as unknown[])]) : undefined;
  const { rows, first, lastArray } = emitted();
  if (rows > 0) {
    const wasEmitted = given === lastArray || (list?.flat().length === rows && list.flat().includes(first));
    if (wasEmitted || given !== returned || !list?.flat().some(isObject)) return;
    throw new TypeError("run emitted some rows and returned others; pass them all to ctx.emit, or return them all");
  }
  if (list) {
    if (list.some((item) => item !== undefined)) yield* list.every(Array.isArray) ? list : [list];
  } else if (typeof returned.batches === "function") yield* returned.batches();
  else if (Symbol.asyncIterator in returned || Symbol.iterator in returned) yield* returned as never as unknown[];
  else if (columns?.some((name) => name in returned)) yield returned;
  else if (!(columns && isSummary(returned))) {
    const what =
      returned instanceof Response ? "a Response" : "an object that is neither a row of its schema nor a list";
    throw new TypeError(`run emitted nothing and returned ${what}; return the rows in an array`);
  }
}

/** Such as `{ fetched: 0 }`, which can hide no rows. */
function isSummary(returned: object): boolean {
  return Object.getPrototypeOf(returned) === Object.prototype && !Object.values(returned).some(isObject);
}

function settled(list: unknown[]): unknown[] | Promise<unknown[]> {
  return list.some(types.isPromise) ? Promise.all(list) : list;
}
