// One attempt at one asset: the contexts that its `run` and its custom checks are given.

import { format, inspect, types } from "node:util";
import type { CheckContext, Context, Row, RunContext, Table, Verdict } from "./api.js";
import { type Answer, ask, type Frame, send } from "./channel.js";
import { decode } from "./decoder.js";
import { Encoder } from "./encoder.js";
import { warnOfUnfinishedWork } from "./leftovers.js";
import { LOG_LEVELS, log } from "./output.js";
import { isObject, keyOf, member, quoted } from "./registry.js";
import { writtenRows } from "./written-rows.js";

const DONE = Promise.resolve();
const PROGRESS_MS = 200;

/** Sends a request, and resolves to its answer. */
export type Request = (header: object, body?: readonly Uint8Array[]) => Promise<Frame<Answer>>;

let streams = 0;

export class Attempt {
  readonly #abort = new AbortController();
  readonly #options: unknown;
  readonly #inputs: readonly string[];
  readonly #request: Request;

  constructor(options: unknown, inputs: readonly string[], request: Request) {
    this.#options = options;
    this.#inputs = inputs;
    this.#request = request;
  }

  abort(): void {
    this.#abort.abort();
  }

  async run(cursorFrom: unknown): Promise<void> {
    const encoder = new Encoder((cells, body) => send({ type: "emit", cells }, body));
    const progress = setInterval(() => send({ type: "progress", rows: encoder.rows }), PROGRESS_MS).unref();
    let broken: { error: unknown } | undefined;
    const returned = await this.#call(this.#options, (open): RunContext<undefined, unknown> => {
      const emit = (rows: object) => {
        if (!open()) {
          warnOfUnfinishedWork();
          return DONE;
        }
        try {
          encoder.add(Array.isArray(rows) ? rows : [rows]);
        } catch (error) {
          broken ??= { error };
          throw error;
        }
        return DONE;
      };
      return { ...this.#context(open), emit, cursorFrom };
    }).finally(() => clearInterval(progress));
    // Code that catches a failed emit must not publish the rest as if it were whole.
    if (broken) throw broken.error;
    encoder.flush();
    if (encoder.rows === 0 && types.isGeneratorObject(returned)) {
      throw new TypeError("run gave a generator, which nothing reads; pass the rows to ctx.emit in place of yield");
    }
    const looksLikeRows = Array.isArray(returned) && isObject(returned[0]);
    if (encoder.rows === 0 && looksLikeRows) log("warn", "run returned rows but emitted none; pass them to ctx.emit");
  }

  async check(name: string, table: string, length: number): Promise<Verdict> {
    const verdict = await this.#call(member(this.#options, "checks", "custom", name), (open): CheckContext => {
      let rows: readonly Row[] | undefined;
      const page = (from: number) => {
        assertOpen(open);
        return decode(ask({ type: "page", table, from })) ?? [];
      };
      return {
        ...this.#context(open),
        output: this.#table(table, open),
        get rows() {
          rows ??= writtenRows(length, page);
          return rows;
        },
      };
    });
    const [result, detail] = [member(verdict, "result"), member(verdict, "detail") ?? null];
    if (result !== "pass" && result !== "fail") {
      throw new TypeError(`it returned ${inspect(verdict)}, not { result: "pass" } or { result: "fail" }`);
    }
    return { result, detail: detail === null ? null : format("%s", detail) };
  }

  /** Calls `owner.run` with a context that works only until the call has settled. */
  async #call(owner: unknown, context: (open: () => boolean) => Context): Promise<unknown> {
    let open = true;
    try {
      return await (owner as { run(ctx: Context): unknown }).run(context(() => open));
    } finally {
      open = false;
    }
  }

  #context(open: () => boolean): Context {
    return {
      signal: this.#abort.signal,
      input: <R>(asset: unknown) => {
        const key = keyOf(asset);
        if (!this.#inputs.includes(key)) {
          throw new Error(
            `"${key}" is not a declared input; write its key as a literal in ctx.input, or add it to deps`,
          );
        }
        return this.#table<R>(key, open);
      },
      query: async <R>(sql: string, params: readonly unknown[] = []) => {
        if (typeof sql !== "string" || !Array.isArray(params))
          throw new TypeError("ctx.query takes SQL text and an array");
        let read = { header: { sql } as object, body: [] as Uint8Array[] };
        const encoder = new Encoder((cells, body) => {
          read = { header: { sql, cells }, body: [Buffer.concat(body)] };
        });
        encoder.add([{ ...params }]);
        encoder.flush();
        return { rows: await collect(this.#batches<R>(open, read.header, read.body)) };
      },
      log(message, level = "info") {
        if (open())
          log(LOG_LEVELS.includes(level) ? level : "info", typeof message === "string" ? message : inspect(message));
      },
      env(name, fallback) {
        assertOpen(open);
        const { value = fallback, error } = ask({ type: "env", name: String(name) }).header;
        if (error !== undefined) throw new Error(error);
        if (value === undefined) throw new Error(`${name} is not set in the environment or in .env`);
        return value;
      },
    };
  }

  #table<R>(table: string, open: () => boolean): Table<R> {
    const batches = () => this.#batches<R>(open, { table });
    return { toString: () => quoted(table), batches, rows: () => collect(batches()) };
  }

  async *#batches<R>(open: () => boolean, read: object, body: Uint8Array[] = []): AsyncGenerator<R[]> {
    assertOpen(open);
    const stream = ++streams;
    send({ type: "open", stream, ...read }, body);
    const request = () => this.#request({ type: "next", stream });
    try {
      // The next batch is on its way while this one is being used.
      for (let pending = request(); ; ) {
        const answer = await pending;
        assertOpen(open);
        if (answer.header.cells) pending = request();
        const rows = decode(answer);
        if (!rows) return;
        if (rows.length > 0) yield rows as R[];
      }
    } finally {
      send({ type: "close", stream });
    }
  }
}

function assertOpen(open: () => boolean): void {
  if (!open()) throw new Error("this ctx was used after its function had returned (is an await missing?)");
}

async function collect<R>(batches: AsyncIterable<R[]>): Promise<R[]> {
  const all: R[] = [];
  for await (const rows of batches) for (const row of rows) all.push(row);
  return all;
}
