// Columns from the engine into row objects.

import { isAscii } from "node:buffer";
import type { Row } from "./api.js";
import { BIGINT, BINARY, BOOLEAN, DATE, JSON_TEXT, NUMBER, padding, SPECIALISED_COLUMNS, STRING } from "./cells.js";
import type { Answer, Frame } from "./channel.js";
import { parse } from "./json.js";
import { moment } from "./moments.js";

/** One column of a batch. Its rows must be taken in order. */
class Column {
  #used = 0;
  /** In ASCII, bytes are characters, and slicing one string is far quicker than decoding many. */
  readonly #ascii: string | undefined;

  constructor(
    readonly tags: Uint8Array,
    readonly numbers: Float64Array,
    readonly lengths: Int32Array,
    readonly text: Buffer,
  ) {
    this.#ascii = isAscii(text) ? text.toString("latin1") : undefined;
  }

  string(row: number): string {
    const start = this.#used;
    this.#used += this.lengths[row] as number;
    return this.#ascii?.slice(start, this.#used) ?? this.text.toString("utf8", start, this.#used);
  }

  value(row: number): unknown {
    switch (this.tags[row]) {
      case NUMBER:
        return this.numbers[row];
      case STRING:
        return this.string(row);
      case BOOLEAN:
        return this.numbers[row] !== 0;
      case DATE:
        return moment(this.numbers[row] as number, this.lengths[row] ? this.string(row) : "");
      case BIGINT:
        return BigInt(this.string(row));
      case JSON_TEXT:
        return parse(this.string(row));
      case BINARY:
        return new Uint8Array(Buffer.from(this.string(row), "base64"));
      default:
        // A null from the engine may still have text under it.
        this.#used += this.lengths[row] ?? 0;
        return null;
    }
  }
}

type Builder = (columns: readonly Column[], rows: number) => Row[];

const builders = new Map<string, Builder>();

/** The rows of an answer, or undefined at the end of its stream. */
export function decode({ header, body }: Frame<Answer>): Row[] | undefined {
  if (header.error !== undefined) throw new Error(header.error);
  if (!header.cells) return undefined;
  const { rows, columns: layouts } = header.cells;
  let at = 0;
  const take = (bytes: number) => {
    at += bytes;
    return at - bytes;
  };
  const columns = layouts.map(({ numbers, text }) => {
    const [numberRows, textRows] = [numbers ? rows : 0, text === null ? 0 : rows];
    const floats = new Float64Array(body.buffer, take(numberRows * 8), numberRows);
    const lengths = new Int32Array(body.buffer, take(textRows * 4), textRows);
    const tags = new Uint8Array(body.buffer, take(rows), rows);
    const bytes = Buffer.from(body.buffer, take(text ?? 0), text ?? 0);
    take(padding(at));
    return new Column(tags, floats, lengths, bytes);
  });
  const names = layouts.map((layout) => layout.name);
  const shape = JSON.stringify(names);
  const build = builders.get(shape) ?? builder(names);
  builders.set(shape, build);
  return build(columns, rows);
}

/** An object literal gives every row the same shape, which keeps the user's code fast too. */
function builder(names: readonly string[]): Builder {
  if (names.length > SPECIALISED_COLUMNS || names.includes("__proto__")) {
    const row = (columns: readonly Column[], at: number) =>
      Object.fromEntries(names.map((name, i) => [name, columns[i]?.value(at)]));
    return (columns, rows) => Array.from({ length: rows }, (_, at) => row(columns, at));
  }
  const arrays = names.map(
    (_, i) => `const c${i} = columns[${i}], tags${i} = c${i}.tags, numbers${i} = c${i}.numbers;`,
  );
  const cells = names.map(
    (name, i) => `${JSON.stringify(name)}:
      tags${i}[at] === ${NUMBER} ? numbers${i}[at] : tags${i}[at] === ${STRING} ? c${i}.string(at) : c${i}.value(at)`,
  );
  const code = `
    ${arrays.join("\n")}
    const out = new Array(rows);
    for (let at = 0; at < rows; at++) out[at] = { ${cells.join()} };
    return out;`;
  return new Function("columns", "rows", code) as Builder;
}
