// Appended to the harness's prelude. Each asset emits a random table; its check compares what is read back with
// what was emitted, and gives as its detail the types that ought to have been observed.

import { isDeepStrictEqual } from "node:util";

function generator(seed) {
  let state = seed * 7919 + 1;
  return (bound) => {
    state = (state * 48271) % 2147483647;
    return state % bound;
  };
}

const MAKERS = {
  integer: (below) => [0, -1, below(1000), 2 ** 53 - 1, 2n ** 63n - 1n, -(2n ** 63n)][below(below(40) ? 4 : 6)],
  float: (below) => [0.5, -1e-300, 1e300, Number.NaN, Number.NEGATIVE_INFINITY, 2 ** 53][below(6)],
  string: (below) => ["", "a", "é😀", "42", 'q"\n\0', "2024-01-01", "x".repeat(below(200))][below(7)],
  boolean: (below) => below(2) === 1,
  timestamp: (below) => new Date([0, -1, 8.64e15, below(1e9) * 1001][below(4)]),
  binary: (below) => new Uint8Array(below(4)).fill(below(256)),
  json: (below) => [{}, [], { a: [1, null, "é"] }, [2n ** 64n, 1e21]][below(4)],
  decimal: (below) => 2n ** 64n * BigInt(below(1000) - 500 || 1),
};

function table(seed) {
  const below = generator(seed);
  const kinds = Object.keys(MAKERS);
  const length = [1, 3, 70, 9000, 17000][below(5)];
  const columns = ["a", "B", 'c"d', "constructor"].map((name) => ({
    name,
    usual: [...kinds, "null", "absent"][below(10)],
    odd: [...kinds, "null", "absent"][below(10)],
    oddFrom: below(2) ? length - 1 - below(length) : length,
  }));
  return Array.from({ length }, (_, at) => {
    const cells = columns.map(({ name, usual, odd, oddFrom }) => [name, at >= oddFrom && below(3) ? odd : usual]);
    return cells
      .filter(([, kind]) => kind !== "absent")
      .map(([name, kind]) => [name, kind, MAKERS[kind]?.(below) ?? null]);
  });
}

function observe(rows) {
  const columns = new Map();
  for (const [name, kind, value] of rows.flat()) {
    if (!columns.has(name)) columns.set(name, { kinds: new Set(), values: 0, exact: true });
    const column = columns.get(name);
    if (kind !== "null") column.values += +!!column.kinds.add(kind);
    if (kind === "integer" && typeof value === "bigint") column.exact = false;
  }
  for (const column of columns.values()) {
    const all = [...column.kinds].sort().join();
    column.type =
      { "": "null", "float,integer": "float", "decimal,integer": "decimal" }[all] ?? all.replace(/.*,.*/, "mixed");
    column.asJson = column.type === "mixed" || (column.type === "float" && !column.exact);
  }
  return columns;
}

function readBack(kind, value, { type, asJson }) {
  if (value === null) return null;
  if (type === "decimal" || kind === "decimal") return `${value}`;
  if (!asJson) return value;
  if (kind === "timestamp") return value.toISOString().replace(".000", "");
  if (kind === "binary") return Buffer.from(value).toString("base64");
  return kind === "float" && !Number.isFinite(value) ? `${value}` : value;
}

for (let seed = 1; seed <= 40; seed++) {
  source({
    key: `t${seed}`,
    run: async (ctx) => {
      const below = generator(seed + 1000);
      const rows = table(seed).map((cells) => Object.fromEntries(cells.map(([name, , value]) => [name, value])));
      while (rows.length > 0) {
        const sent = below(3) ? ctx.emit(rows.splice(0, below(5000))) : ctx.emit(rows.shift());
        if (below(2)) await sent;
      }
    },
    checks: {
      custom: {
        equal: {
          run: ({ rows }) => {
            const emitted = table(seed);
            const columns = observe(emitted);
            const expected = emitted.map((cells) => ({
              ...Object.fromEntries([...columns.keys()].map((name) => [name, null])),
              ...Object.fromEntries(
                cells.map(([name, kind, value]) => [name, readBack(kind, value, columns.get(name))]),
              ),
            }));
            const wrong = expected.findIndex((row, at) => !isDeepStrictEqual(row, rows[at]));
            if (wrong >= 0) console.log(wrong, expected[wrong], rows[wrong]);
            const spell = ([name, { type, values }]) =>
              `${name}:${type}${values > 0 && values < rows.length ? "|null" : ""}`;
            return {
              result: wrong < 0 && rows.length === expected.length ? "pass" : "fail",
              detail: [...columns].map(spell).join(" "),
            };
          },
        },
      },
    },
  });
}
