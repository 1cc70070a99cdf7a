// The JSON that commands really print, and the types of the API's answers.

import { appendFileSync, cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { code, table } from "./markdown.js";
import { puppi, REPOSITORY, read } from "./product.js";

/** The shop has no log line and no schedule of its own, and an empty list shows no fields. */
export const LOGGING_SOURCE =
  'source({ key: "yearly", run: (ctx) => ctx.log("hello"), schedule: { cron: "0 0 1 1 *" } });';

/** @type {Map<string, unknown> | undefined} */
let sampled;

/** What each command prints with `--json`, as the example shop goes through a bad delivery. */
export function samples() {
  if (sampled) return sampled;
  const cwd = mkdtempSync(join(tmpdir(), "puppi-reference-"));
  const printed = new Map();
  const sample = (/** @type {string} */ command, exit = 0) => {
    const words = command.replace("KEY", "shop/order").replace("RUN", "r2").replace("FILE", "backup.zip").split(" ");
    printed.set(command, JSON.parse(puppi([...words, "--json"], { cwd, exit })));
  };
  try {
    cpSync(join(REPOSITORY, "examples/shop"), cwd, { recursive: true, filter: (path) => !path.endsWith(".puppi") });
    appendFileSync(join(cwd, "src/sources.ts"), LOGGING_SOURCE);
    for (const command of ["deploy", "deploy --dry-run", "deployments", "activate d1", "run"]) sample(command);
    cpSync(join(cwd, "deliveries/2025-03-05.csv"), join(cwd, "data/orders/2025-03-05.csv"));
    for (const command of ["run", "run --local"]) sample(command, 1);
    for (const command of ["runs", "runs RUN", "logs", "assets", "assets KEY", "quarantine"]) sample(command);
    for (const command of ["quarantine KEY", "diff KEY --key id", "schema KEY", "files KEY"]) sample(command);
    for (const command of ["release KEY --drop-offending", "rollback KEY", "verify", "gc"]) sample(command);
    cpSync(join(cwd, "deliveries/2025-03-06.csv"), join(cwd, "data/orders/2025-03-06.csv"));
    puppi(["run"], { cwd, exit: 1 });
    for (const command of ["reject KEY", "backup FILE", "restore FILE"]) sample(command);
    sample("assets no/such/key", 2);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
  sampled = printed;
  return printed;
}

export function jsonFields() {
  const rows = [...samples()].map(([command, value]) => {
    const items = [value].flat();
    if (items.length === 0) throw new Error(`puppi ${command} printed an empty list, which shows no fields`);
    const fields = new Set(items.flatMap((item) => Object.keys(item)));
    return [
      code(command),
      Array.isArray(value) ? "An array of objects" : "An object",
      [...fields].map(code).join(", "),
    ];
  });
  return table(["Command", "Prints", "Fields"], rows);
}

export function apiTypes() {
  const shapes = read("crates/puppi-server/page/api/shapes.ts");
  return `\`\`\`ts types\n${shapes.slice(shapes.indexOf("export ")).replaceAll("export ", "")}\`\`\``;
}
