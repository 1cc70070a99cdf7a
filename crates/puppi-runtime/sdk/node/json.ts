// JSON that loses nothing: big integers keep their digits, and what JSON has no form for is spelt
// as `puppi query` spells it.

import { types } from "node:util";
import { limits } from "./limits.js";
import { exactText } from "./moments.js";

/** A value that no table can hold. */
export class Unstorable extends Error {}

export function base64(bytes: ArrayBufferView | ArrayBufferLike): string {
  const view = ArrayBuffer.isView(bytes)
    ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength)
    : Buffer.from(bytes);
  return view.toString("base64");
}

export function isBinary(value: unknown): value is Uint8Array | ArrayBufferLike {
  return types.isUint8Array(value) || types.isAnyArrayBuffer(value);
}

export const HALF_A_CHARACTER = "half of a surrogate pair (is a string cut inside an emoji?)";

function text(value: string): string {
  if (!value.isWellFormed()) throw new Unstorable(HALF_A_CHARACTER);
  return JSON.stringify(value);
}

export function stringify(value: unknown, parents: object[] = []): string {
  switch (typeof value) {
    case "string":
      return text(value);
    case "number":
      if (!Number.isFinite(value)) return `"${value}"`;
      // With an exponent, a large float does not read back as an integer.
      return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : `${value}`;
    case "boolean":
    case "bigint":
      return `${value}`;
    case "undefined":
      return "null";
    case "object":
      if (value === null) return "null";
      if (parents.includes(value)) throw new Unstorable("a cycle");
      if (parents.length >= limits.jsonDepth) throw new Unstorable(`JSON nested more than ${limits.jsonDepth} deep`);
      parents.push(value);
      try {
        return stringifyObject(value, parents);
      } finally {
        parents.pop();
      }
    default:
      throw new Unstorable(`a ${typeof value}`);
  }
}

function stringifyObject(value: object, parents: object[]): string {
  const list = (items: Iterable<unknown>) => `[${Array.from(items, (item) => stringify(item, parents)).join()}]`;
  const record = (entries: [unknown, unknown][]) => {
    const given = entries.filter(([, inner]) => inner !== undefined);
    return `{${given.map(([name, inner]) => `${text(String(name))}:${stringify(inner, parents)}`).join()}}`;
  };
  if (Array.isArray(value)) return list(value);
  if (Object.getPrototypeOf(value) !== Object.prototype) {
    if (types.isDate(value)) return Number.isNaN(value.getTime()) ? '"Invalid Date"' : `"${exactText(value)}"`;
    if (isBinary(value)) return `"${base64(value)}"`;
    if (types.isSet(value) || types.isTypedArray(value)) return list(value);
    if (types.isMap(value)) return record([...value]);
    if (types.isPromise(value)) throw new Unstorable("a promise (is an await missing?)");
    if (types.isBoxedPrimitive(value)) return stringify(value.valueOf(), parents);
    if (types.isRegExp(value) || types.isNativeError(value)) return text(String(value));
  }
  if ("toJSON" in value && typeof value.toJSON === "function") return stringify(value.toJSON(), parents);
  return record(Object.entries(value));
}

const TOKENS = /"(?:[^"\\]+|\\.)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** Each value that was read with a fraction too long for a number: its JSON, and what it was at first. */
const given = new WeakMap<object, { readonly json: string; readonly first: string }>();

/** Like `stringify`. A value that is as it was read gets all its digits back. */
export function stringifyCell(value: unknown): string {
  const [json, read] = [stringify(value), given.get(value as object)];
  return read?.first === json ? read.json : json;
}

export function parse(json: string): unknown {
  const value = parseIntegers(json);
  if (typeof value === "object" && value !== null && /(?=\d*\.)[\d.]{17}/.test(json)) {
    given.set(value, { json, first: stringify(value) });
  }
  return value;
}

function parseIntegers(json: string): unknown {
  if (!/\d{16}/.test(json)) return JSON.parse(json);
  // Node 20 gives a reviver no source text, so unsafe integers travel through it as marked strings.
  let mark = "bigint:";
  while (json.includes(mark)) mark += ":";
  const unsafe = (token: string) => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
  return JSON.parse(
    json.replace(TOKENS, (token) => (unsafe(token) ? `"${mark}${token}"` : token)),
    (_, value) => (typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value),
  );
}
