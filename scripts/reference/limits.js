// The limits, with their values from the Rust constants.

import { table } from "./markdown.js";
import { read } from "./product.js";

const CORE = "crates/puppi-core/src/limits.rs";

/** What each constant limits, by its file. @type {Record<string, Record<string, string>>} */
const LABELS = {
  [CORE]: {
    KEY_BYTES: "The length of an asset's key",
    COLUMNS: "Columns in a table",
    ROW_BYTES: "One row or cell, whether emitted or read from a text file",
    JSON_DEPTH: "Levels of nesting in a JSON value",
    SQL_DEPTH: "Levels of subqueries and parentheses in SQL",
    SQL_CHAIN: "Operators in one SQL expression, or joins and unions in one query",
    WORKBOOK_UNPACKED_BYTES: "An xlsx workbook, once unpacked",
    HELD_WRITES: "Held writes of one asset, past which its files wait",
    DROPPED_ROWS: "Rows left out by a release that a PostgreSQL source keeps leaving out",
    SET_ASIDE_ROWS: "Rows of one asset that are set aside, past which a write with offending rows is held",
    PARTITIONS: "Partitions of one asset, from its `start` to the day of the deploy",
    LOG_LINES: "Lines in an attempt's log",
    LOG_BYTES: "The size of an attempt's log",
    MESSAGE_BYTES: "One log line, error message or check detail",
    BODY_BYTES: "The body of an API request",
    QUERY_SECONDS: "Seconds that a query from the page or the API may take",
    CONNECTIONS: "Connections to the server, or a quarter of the files that it may open if that is fewer",
    STALL_SECONDS: "Seconds that a client of the server may stall",
    SESSIONS: "Sessions on the SQL port",
    STATEMENT_BYTES: "A statement on the SQL port, or its parameters",
    PREPARED_STATEMENTS: "Prepared statements of one session",
    CURSORS: "Open cursors of one session",
    STATEMENT_SECONDS: "Seconds that a statement on the SQL port may take",
    IDLE_SECONDS: "Seconds that a transaction or a cursor may wait for its next statement",
  },
  "crates/puppi/src/commands/query.rs": { TABLE_ROWS: "Rows that `puppi query` shows as a table" },
  "crates/puppi-engine/src/inspect/preview.rs": {
    CELLS: "Cells in one page of an API preview, or in an API query's answer",
    CELL_BYTES: "One cell of an API preview of several rows",
    QUERY_BYTES: "The text of an API query's answer, after which it gives no more rows",
  },
};

/**
 * The whole-number constants of a Rust file.
 * @param {string} path
 */
export function constants(path) {
  const found = read(path).matchAll(/const (\w+): \w+ = ([\d_]+)(?: << (\d+))?;/g);
  return new Map(
    [...found].map(([, name = "", digits = "", shift = "0"]) => [
      name,
      Number(digits.replaceAll("_", "")) * 2 ** Number(shift),
    ]),
  );
}

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/** @param {number} bytes */
function size(bytes) {
  const power = [3, 2, 1].find((power) => bytes % 1024 ** power === 0) ?? 0;
  return `${number(bytes / 1024 ** power)} ${["bytes", "KiB", "MiB", "GiB"][power]}`;
}

export function limits() {
  for (const [, name = ""] of read(CORE).matchAll(/pub const (\w+):/g)) {
    if (!LABELS[CORE]?.[name]) throw new Error(`${name} in ${CORE} needs a label in scripts/reference/limits.js`);
  }
  const rows = Object.entries(LABELS).flatMap(([path, labels]) =>
    Object.entries(labels).map(([name, label]) => {
      const value = constants(path).get(name);
      if (value === undefined) throw new Error(`${path} has no constant ${name}: correct scripts/reference/limits.js`);
      return [label, name.endsWith("_BYTES") ? size(value) : number(value)];
    }),
  );
  return table(["What", "Limit"], rows);
}
