// The API's routes, with their parameters and page sizes, from the router's source.

import { constants, number } from "./limits.js";
import { code, table } from "./markdown.js";
import { read } from "./product.js";

const ROUTER = "crates/puppi-server/src/http/api.rs";
const ENVIRONMENTS = "crates/puppi-server/src/http/environments.rs";
const REPLAY = "crates/puppi-engine/src/change/replay.rs";
const ROLES = "crates/puppi-server/src/http/roles.rs";
const PAGING = "crates/puppi-server/src/http/reply.rs";

/** What each route does, and the type of its answer. @type {Record<string, [string, string?]>} */
export const MEANINGS = {
  "GET /project": ["The project's name, puppi's version and the active deployment.", "Overview"],
  "GET /working-tree": ["How the server's folder differs from the active deployment.", "WorkingTree"],
  "GET /graph": ["The lineage graph, laid out for drawing. `around` narrows it to the lineage of one key.", "Layout"],
  "GET /schedules": ["Each schedule, with its next tick and its last run.", "ScheduleSummary[]"],
  "GET /assets": ["Every asset.", "AssetSummary[]"],
  "GET /assets/KEY": ["One asset. Its materializations and its history are each paged.", "AssetDetail"],
  "GET /quarantine": ["Everything that is held, quarantined or set aside.", "QuarantineEntry[]"],
  "GET /quarantine/KEY": ["A write's failed checks and offending rows.", "Evidence"],
  "GET /schema/KEY": ["As `puppi schema`.", "ProposedSchema"],
  "GET /diff/KEY": [
    "As `puppi diff`. Give `key` once for each column to match on, or with commas between.",
    "Comparison",
  ],
  "GET /preview/KEY": ["A page of rows, with every cell as text. With `limit=1`, no cell is cut.", "Preview"],
  "GET /delivered/KEY": [
    "As `puppi files --delivered`. `name` keeps the files that have it in their path.",
    "DeliveredFiles",
  ],
  "GET /profile/KEY": ["As `puppi profile`.", "AssetProfile"],
  "GET /suggest/KEY": ["As `puppi suggest`.", "Suggestion"],
  "GET /contract/KEY": ["As `puppi contract export`.", "ExportedContract"],
  "POST /check": ["As `puppi check`, on the server's working tree.", "CheckedAsset[]"],
  "POST /test": ["As `puppi test`, on the server's working tree.", "UnitTestResult[]"],
  "GET /lineage/KEY": ["As `puppi lineage`.", "AssetLineage"],
  "POST /query": ["As `puppi query`, for the first 500 rows, with every cell as text.", "QueryResult"],
  "POST /release/KEY": ["As `puppi release`.", "Released"],
  "POST /reject/KEY": ["As `puppi reject`.", "Rejected"],
  "POST /replay/KEY": ["As `puppi replay`.", "Replayed"],
  "POST /rollback/KEY": ["As `puppi rollback`.", "RolledBack"],
  "GET /runs": ["Past runs. With `brief=true`, each has `counts` in place of `attempts`.", "RunDetail[]"],
  "POST /runs": ["Starts a run, and answers 202 with its `id` while the run goes on.", "StartedRun"],
  "GET /runs/ID": ["One run, with all its attempts.", "RunDetail"],
  "GET /runs/ID/logs": ["A run's log, or one asset's part of it.", "LogLine[]"],
  "POST /runs/ID/cancel": ["As `puppi cancel`."],
  "GET /deployments": ["Every deployment.", "DeploymentSummary[]"],
  "GET /deployments/ID": ["One deployment, with its `changes` from the one before.", "DeploymentDetail"],
  "GET /deployments/ID/forecast": ["What activating it would do, as `puppi deploy --dry-run` reports.", "Forecast"],
  "POST /deployments/ID/activate": ["As `puppi activate`.", "Activation"],
  "POST /environments": ["As `puppi env create`.", "EnvironmentSummary"],
  "GET /environments": ["Every environment.", "EnvironmentSummary[]"],
  "GET /environments/NAME/review": ["How it differs from its parent. Nothing is built.", "Review"],
  "POST /environments/NAME/refresh": ["As `puppi env refresh`.", "Refreshed"],
  "POST /environments/NAME/promote": ["As `puppi promote`.", "Promotion"],
  "POST /promotion/undo": ["As `puppi promote --undo`.", "Promotion"],
  "POST /environments/NAME/delete": ["As `puppi env delete`.", "EnvironmentSummary"],
  "POST /review": ["As `puppi review`, on the server's working tree.", "Review"],
};

/** Each route, with the source of its handler. */
function handlers(/** @type {string} */ file) {
  const source = read(file);
  const router = source.split("pub fn routes()")[1]?.split(/\.fallback\(|^\}/m)[0] ?? "";
  return router
    .split(/\.route\(\s*"/)
    .slice(1)
    .flatMap((call) => {
      const path = call.slice(0, call.indexOf('"')).replace(/\{\*?(\w+)\}/g, (_, name) => name.toUpperCase());
      return [...call.matchAll(/\b(get|post|put|patch|delete)\((\w+)/g)].map(([, method = "", name]) => ({
        route: `${method.toUpperCase()} ${path}`,
        handler: name === "async" ? call : item(source, `fn ${name}(`),
      }));
    });
}

/**
 * A top-level function or struct, up to its closing brace.
 * @param {string} source
 * @param {string} start
 */
function item(source, start) {
  const rest = source.split(start)[1];
  if (rest === undefined) throw new Error(`${ROUTER} has no ${start}`);
  return rest.split(/^\}/m)[0] ?? "";
}

/** @param {string} handler */
function queryString(handler) {
  const names = [...handler.matchAll(/\b(?:filter\.|asked\.each\(")(\w+)/g)].map(([, name = ""]) => code(name));
  const isList = handler.includes("paging.page(");
  const [, ...sizes] = (isList ? read(PAGING) : handler).match(/\.limit\((\w+), (\w+)\)/) ?? [];
  const [usual, most] = sizes.map((size) => number(constants(ROUTER).get(size) ?? Number(size.replaceAll("_", ""))));
  if (usual) names.push(`\`limit\` (default ${usual}, at most ${most})`);
  if (isList || handler.includes("paging.offset")) names.push("`offset`");
  return [...new Set(names)].join(", ");
}

/** @param {string} handler */
function body(handler) {
  const struct = item(
    [ROUTER, ENVIRONMENTS, REPLAY, PAGING].map((file) => read(file)).join(""),
    `struct ${handler.match(/Body<\s*(\w+)/)?.[1]} {`,
  );
  const fields = struct.startsWith("}") ? [] : [...struct.matchAll(/(?:rename = "(\w+)"\)\]\s+)?(\w+): (.+),/g)];
  const described = fields.map(([, renamed, name, type = ""]) => {
    return `${renamed ?? name}${type === "String" ? "" : "?"}: ${type === "bool" ? "boolean" : type.startsWith("Vec<") ? "string[]" : "string"}`;
  });
  return code(described.length > 0 ? `{ ${described.join(", ")} }` : "{}");
}

export function routes() {
  const found = [ROUTER, ENVIRONMENTS].flatMap(handlers);
  const gone = Object.keys(MEANINGS).find((known) => !found.some(({ route }) => route === known));
  if (gone) throw new Error(`${ROUTER} has no ${gone}: correct scripts/reference/routes.js`);
  const rows = found.map(({ route, handler }) => {
    const [meaning, type] = MEANINGS[route] ?? [];
    if (!meaning) throw new Error(`${route} needs a meaning in scripts/reference/routes.js`);
    return [
      code(route),
      read(ROLES).split(`("${route}", `)[1]?.split(")")[0]?.toLowerCase() ?? "admin",
      meaning,
      route.startsWith("GET") ? queryString(handler) : body(handler),
      type ? code(type) : "",
    ];
  });
  return table(["Route", "Role", "Meaning", "Query string or body", "Type"], rows);
}
