// Emitted rows into columns. Every value is tagged with what it is; the engine does the observing.

import { inspect, types } from "node:util";
import {
  BIGINT,
  BINARY,
  BOOLEAN,
  type ColumnLayout,
  DATE,
  JSON_TEXT,
  NUMBER,
  padding,
  SPECIALISED_COLUMNS,
  STRING,
} from "./cells.js";
import { base64, HALF_A_CHARACTER, isBinary, stringifyCell, Unstorable } from "./json.js";
import { limits } from "./limits.js";
import { nanosOf } from "./moments.js";

const BATCH_ROWS = 8192;
/** Text is encoded after this many rows, while it is still in the processor's cache. */
const STRETCH_ROWS = 512;
const BATCH_CELLS = 1 << 20;
const BATCH_BYTES = 4 << 20;
const ZEROS = new Uint8Array(8);

class Column {
  readonly tags = new Uint8Array(BATCH_ROWS);
  readonly numbers = new Float64Array(BATCH_ROWS);
  readonly lengths = new Int32Array(BATCH_ROWS);
  /** Of the rows since those that are in `#bytes`. */
  text = "";
  #bytes = Buffer.alloc(0);
  #encodedRows = 0;
  #encodedBytes = 0;
  /** It is seen only once its row has been taken, so no rows can be sent after it. */
  #hasHalfCharacter = false;

  constructor(readonly name: string) {}

  /** Stores a value, and returns the size of its text. */
  put(at: number, value: unknown): number {
    switch (typeof value) {
      case "number":
        return this.putNumber(at, NUMBER, value);
      case "string":
        return this.putText(at, STRING, value);
      case "boolean":
        return this.putNumber(at, BOOLEAN, +value);
      case "bigint":
        return this.putText(at, BIGINT, `${value}`);
      case "undefined":
        return 0;
    }
    if (value === null) return 0;
    if (value instanceof Date || types.isDate(value)) {
      const time = value.getTime();
      if (Number.isNaN(time)) return this.putText(at, STRING, "Invalid Date");
      const nanos = nanosOf(value, time);
      if (nanos !== "") this.putText(at, DATE, nanos);
      return this.putNumber(at, DATE, time);
    }
    if (isBinary(value)) return (this.putText(at, BINARY, base64(value)) * 3) >>> 2;
    try {
      const json = stringifyCell(value);
      return json === "null" ? 0 : this.putText(at, JSON_TEXT, json);
    } catch (error) {
      if (!(error instanceof Unstorable)) throw error;
      throw new Unstorable(this.#refusal(error.message));
    }
  }

  #refusal(value: string): string {
    return `column "${this.name}" holds ${value}, which a table cannot hold`;
  }

  putNumber(at: number, tag: number, value: number): number {
    this.tags[at] = tag;
    this.numbers[at] = value;
    return 0;
  }

  /** Joining strings only links them, and one copy for many rows is far quicker than one for each value. */
  putText(at: number, tag: number, value: string): number {
    this.tags[at] = tag;
    this.lengths[at] = value.length;
    this.text += value;
    return value.length;
  }

  /** Turns the text of the rows before `end` into UTF-8, and each length from characters into bytes. */
  encodeText(end: number): void {
    const { text, lengths } = this;
    const first = this.#encodedRows;
    this.#encodedRows = end;
    if (text === "") return;
    this.text = "";
    const most = this.#encodedBytes + text.length * 3;
    if (this.#bytes.length < most) {
      const larger = Buffer.allocUnsafeSlow(most + (most >>> 1));
      this.#bytes.copy(larger, 0, 0, this.#encodedBytes);
      this.#bytes = larger;
    }
    if (this.#bytes.write(text, this.#encodedBytes) === text.length) {
      this.#encodedBytes += text.length;
      return;
    }
    for (let row = first, start = 0; row < end; row++) {
      const value = text.slice(start, start + (lengths[row] as number));
      start += value.length;
      this.#hasHalfCharacter ||= !value.isWellFormed();
      const length = this.#bytes.write(value, this.#encodedBytes);
      lengths[row] = length;
      this.#encodedBytes += length;
    }
  }

  /** Adds the first `rows` rows to a frame's body. */
  describe(rows: number, body: Uint8Array[]): ColumnLayout {
    const tags = Buffer.from(this.tags.buffer, 0, rows);
    const numbers = [NUMBER, BOOLEAN, DATE].some((tag) => tags.includes(tag));
    this.encodeText(rows);
    if (this.#hasHalfCharacter) throw new TypeError(this.#refusal(HALF_A_CHARACTER));
    const text = this.#bytes.subarray(0, this.#encodedBytes);
    const hasText = text.length > 0 || [STRING, BINARY].some((tag) => tags.includes(tag));
    if (numbers) body.push(new Uint8Array(this.numbers.buffer, 0, rows * 8));
    if (hasText) body.push(new Uint8Array(this.lengths.buffer, 0, rows * 4));
    body.push(tags, text, ZEROS.subarray(0, padding((hasText ? rows * 5 : rows) + text.length)));
    return { name: this.name, numbers, text: hasText ? text.length : null };
  }

  clear(rows: number, { numbers, text }: ColumnLayout): void {
    this.tags.fill(0, 0, rows);
    if (numbers) this.numbers.fill(0, 0, rows);
    if (text !== null) this.lengths.fill(0, 0, rows);
    this.#encodedRows = 0;
    this.#encodedBytes = 0;
  }
}

/** Stores rows from `next` until `end`, the batch's byte budget, or a row of another shape. Returns where it stopped. */
type Specialised = (encoder: Encoder, rows: readonly unknown[], next: number, end: number) => number;

/** Where a batch ends depends only on the rows, never on how they were split into calls. */
export class Encoder {
  /** Rows and bytes of text in the batch being filled. Specialised code moves these too. */
  filled = 0;
  bytes = 0;
  lastRowBytes = 0;
  #sent = 0;
  #capacity = BATCH_ROWS;
  #specialised: Specialised | undefined;
  #misses = 0;
  #patience = 32;
  readonly #columns = new Map<string, Column>();
  readonly #send: (cells: object, body: Uint8Array[]) => void;

  constructor(send: (cells: object, body: Uint8Array[]) => void) {
    this.#send = send;
  }

  get rows(): number {
    return this.#sent + this.filled;
  }

  add(rows: readonly unknown[]): void {
    try {
      for (let next = 0; next < rows.length; ) {
        const room = Math.min(this.#capacity - this.filled, STRETCH_ROWS - (this.filled % STRETCH_ROWS));
        const end = Math.min(rows.length, next + room);
        const reached = this.#specialised?.(this, rows, next, end) ?? next;
        if (reached === next) this.#addAnyShape(rows[next++]);
        else [next, this.#misses] = [reached, 0];
        if (this.lastRowBytes > limits.rowBytes) {
          this.filled--;
          throw new Unstorable(`it is larger than ${limits.rowBytes >> 20} MiB, which is the limit`);
        }
        if (this.filled >= this.#capacity || this.bytes >= BATCH_BYTES) this.flush();
        else if (this.filled % STRETCH_ROWS === 0) {
          for (const column of this.#columns.values()) column.encodeText(this.filled);
        }
      }
    } catch (error) {
      throw error instanceof Unstorable ? new TypeError(`row ${this.rows + 1}: ${error.message}`) : error;
    }
  }

  flush(): void {
    const rows = this.filled;
    if (rows === 0) return;
    const body: Uint8Array[] = [];
    const columns = [...this.#columns.values()];
    const layouts = columns.map((column) => column.describe(rows, body));
    this.#send({ rows, columns: layouts }, body);
    for (const [index, column] of columns.entries()) column.clear(rows, layouts[index] as ColumnLayout);
    this.#sent += rows;
    this.filled = 0;
    this.bytes = 0;
  }

  #addAnyShape(row: unknown): void {
    if (!isRecord(row)) {
      // Text is left out, since a secret that is cut short would get past the mask.
      const shown = inspect(row, { depth: 0, maxArrayLength: 3, maxStringLength: 0, breakLength: 200 });
      throw new Unstorable(
        `a row must be an object with a key for each column, and this is ${typeof row === "string" ? "a string" : shown}`,
      );
    }
    const shape: Column[] = [];
    let size = 0;
    for (const name in row) {
      const column = this.#columns.get(name) ?? this.#addColumn(name);
      size += column.put(this.filled, row[name]);
      shape.push(column);
    }
    this.filled++;
    this.bytes += size;
    this.lastRowBytes = size;
    if (++this.#misses > this.#patience && shape.length > 0 && shape.length <= SPECIALISED_COLUMNS) {
      this.#specialised = specialise(shape);
      this.#misses = 0;
      // Rows that keep changing shape would otherwise spend their time in the compiler.
      this.#patience *= 2;
    }
  }

  #addColumn(name: string): Column {
    if (this.#columns.size >= limits.columns) {
      throw new Unstorable(`the table has more than ${limits.columns} columns, which is the limit`);
    }
    const column = new Column(name);
    this.#columns.set(name, column);
    this.#capacity = Math.min(BATCH_ROWS, Math.ceil(BATCH_CELLS / this.#columns.size));
    return column;
  }
}

function isRecord(row: unknown): row is Record<string, unknown> {
  if (typeof row !== "object" || row === null) return false;
  if (Object.getPrototypeOf(row) === Object.prototype) return true;
  return !(Symbol.iterator in row || Symbol.asyncIterator in row || types.isDate(row) || types.isPromise(row));
}

/** Each column gets its own lines of code, so that V8 sees one shape and one type at each of them. */
function specialise(shape: readonly Column[]): Specialised {
  const each = (line: (i: number, name: string) => string) => shape.map(({ name }, i) => line(i, name)).join("\n");
  // Text grows in a local, since storing a young string in a long-lived column costs the collector a note each time.
  const cell = (i: number, name: string) => `
    const v${i} = row[${JSON.stringify(name)}];
    if (typeof v${i} === "number") { tags${i}[at] = ${NUMBER}; numbers${i}[at] = v${i}; }
    else if (typeof v${i} === "string") { tags${i}[at] = ${STRING}; size += lengths${i}[at] = v${i}.length; text${i} += v${i}; }
    else if (typeof v${i} === "boolean") { tags${i}[at] = ${BOOLEAN}; numbers${i}[at] = v${i} ? 1 : 0; }
    else if (v${i} !== null) { c${i}.text = text${i}; size += c${i}.put(at, v${i}); text${i} = c${i}.text; }`;
  const code = `
    ${each((i) => `const c${i} = shape[${i}], { tags: tags${i}, numbers: numbers${i}, lengths: lengths${i} } = c${i};`)}
    return (encoder, rows, next, end) => {
      let { filled: at, bytes, lastRowBytes: size } = encoder;
      ${each((i) => `let text${i} = c${i}.text;`)}
      try {
        for (; next < end && bytes < ${BATCH_BYTES}; next++, at++, bytes += size) {
          const row = rows[next];
          if (typeof row !== "object") return next;
          let count = 0;
          for (const name in row) if (name !== names[count++]) return next;
          if (count !== ${shape.length}) return next;
          size = 0;
          ${each(cell)}
        }
        return next;
      } finally {
        ${each((i) => `c${i}.text = text${i};`)}
        encoder.filled = at;
        encoder.bytes = bytes;
        encoder.lastRowBytes = size;
      }
    };`;
  return new Function("shape", "names", code)(
    shape,
    shape.map((column) => column.name),
  );
}
