// The reference is up to date, and what is written in it by hand is true of the real thing.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { readHelp } from "../../scripts/reference/commands.js";
import { LOGGING_SOURCE, PAGE_TYPES, pageTypes, samples } from "../../scripts/reference/json.js";
import { declarations } from "../../scripts/reference/options.js";
import { referencePages, regenerate } from "../../scripts/reference/pages.js";
import { REPOSITORY, read } from "../../scripts/reference/product.js";
import { MEANINGS } from "../../scripts/reference/routes.js";
import { SCHEMA_FILE, yamlSchema } from "../../scripts/reference/schema.js";
import { blocksOf, UPDATING } from "./pages.js";
import { Project } from "./project.js";

for (const path of referencePages().filter((path) => readFileSync(path, "utf8").includes("<!-- generated"))) {
  test(`${basename(path)} is as \`npm run reference\` writes it`, () => {
    const fresh = regenerate(readFileSync(path, "utf8"));
    if (UPDATING) writeFileSync(path, fresh);
    assert.equal(readFileSync(path, "utf8"), fresh);
  });
}

test("the page has the server's types, and the Preact that they are checked against", () => {
  assert.equal(read(PAGE_TYPES), pageTypes());
  for (const path of ["LICENSE", "dist/preact.mjs", "jsx-runtime/dist/jsxRuntime.mjs"]) {
    assert.equal(read(`crates/puppi-server/page/vendor/${basename(path)}`), read(`node_modules/preact/${path}`), path);
  }
});

test("the schema of puppi.yml has the SDK's options", () => {
  assert.equal(read(SCHEMA_FILE), yamlSchema());
});

test("the commands page has every option in the help", () => {
  const sections = read("docs/reference/commands.md").split("\n## ");
  const general = sections.find((section) => section.startsWith("General options"));
  const { commands } = readHelp();
  assert.ok(commands.length > 0);
  for (const { name, own } of commands) {
    const section = sections.find((section) => section.startsWith(`puppi ${name}\n`));
    assert.ok(section, name);
    for (const option of own.match(/--[\w-]+/g) ?? []) assert.ok((section + general).includes(option), option);
  }
});

test("every type of the SDK that has members is in the reference", () => {
  const described = ["options", "context"].map((page) => read(`docs/reference/${page}.md`)).join("");
  const tabled = [...described.matchAll(/<!-- generated: options (.*) -->/g)].flatMap(([, all = ""]) => all.split(" "));
  const forTheCompiler = ["Asset", "Env", "Schema", "StandardSchema", "TableName"];
  const inTypesPage = ["EmittedValues", "ReadValues"];
  const withMembers = [...declarations()].filter(([, members]) => members.length > 0).map(([name]) => name);
  assert.deepEqual([...new Set([...tabled, ...forTheCompiler, ...inTypesPage])].sort(), withMembers.sort());

  const rows = (read("docs/reference/types.md").split("\n## From SQL")[0] ?? "").matchAll(/^\| `(\w+)` \|/gm);
  const types = declarations().get("ReadValues") ?? [];
  assert.deepEqual([...rows].map(([, type]) => type).sort(), types.map(({ name }) => name).sort());
});

test("the project page has every variable that the source reads", () => {
  const crates = readdirSync(join(REPOSITORY, "crates"), { recursive: true, encoding: "utf8" });
  const sources = crates.filter((path) => /^[\w-]+\/src\/.*\.rs$/.test(path)).map((path) => read(`crates/${path}`));
  const forDevelopers = /^PUPPI_(LIMITS|PAGE_DIR|FAIL\w*|TEST_\w+)$/;
  const used = [...new Set(sources.join("").match(/(?<=")PUPPI_\w+(?=")/g))].filter(
    (name) => !forDevelopers.test(name),
  );
  assert.ok(used.length > 0);
  for (const name of used) assert.ok(read("docs/reference/project.md").includes(`| \`${name}\` |`), name);
});

/**
 * Has `tsc` confirm that each value has the type of that name on the page. A value may have more fields.
 * @param {Project} project
 * @param {string} page
 * @param {[type: string, value: unknown][]} values
 */
async function assertTypes(project, page, values) {
  const types = blocksOf(page).filter(({ role }) => role === "types");
  const fits = values.map(([type, value]) => `(<T extends ${type}>(value: T) => value)(${JSON.stringify(value)});`);
  project.write("src/types.ts", [...types.map(({ body }) => body), ...fits].join("\n"));
  await project.typeCheck();
}

test("commands print the types that the JSON page promises", async (t) => {
  const promised = Object.entries({
    run: "Run",
    "run --local": "Run",
    "runs RUN": "Run",
    assets: "Asset[]",
    "assets KEY": "AssetDetail",
    deploy: "Activation",
    "activate d1": "Activation",
    "quarantine KEY": "Evidence",
    "diff KEY --key id": "Diff",
    "assets no/such/key": "Failure",
  });
  await assertTypes(
    Project.started(t),
    "docs/reference/json.md",
    promised.map(([command, type]) => [type, samples().get(command)]),
  );
});

test("every route answers, with the type that the routes page gives", async (t) => {
  const project = Project.example(t);
  project.write("src/sources.ts", LOGGING_SOURCE, { append: true });
  await project.shell("puppi run && cp deliveries/*-05.csv data/orders && puppi run", 1);
  const { address, token } = await project.serve();
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  /** @type {Record<string, number>} */
  const statuses = { "POST /runs": 202, "POST /runs/ID/cancel": 409 };

  /** @type {Record<string, object>} */
  const bodies = {
    "POST /release/KEY": { drop_offending: true },
    "POST /environments": { name: "NAME" },
    "POST /query": { sql: 'select * from "shop/order"' },
  };

  /** @type {[string, unknown][]} */
  const answers = [];
  for (const [route, [, type]] of Object.entries(MEANINGS)) {
    const [method, pattern = ""] = route.split(" ");
    const path = pattern.replace("KEY", "shop/order").replace("runs/ID", "runs/r2").replace("ID", "d1");
    const body = method === "GET" ? null : JSON.stringify(bodies[route] ?? {});
    if (path.startsWith("/reject")) await project.shell("cp deliveries/*-06.csv data/orders && puppi run", 1);
    if (path.endsWith("/promote")) await project.shell("echo >> src/sources.ts && puppi deploy --env NAME");
    const response = await fetch(`${address}/api/v1${path}`, { method, headers, body });
    const answer = await response.json();
    assert.equal(response.status, statuses[route] ?? 200, `${route}: ${JSON.stringify(answer)}`);
    if (method === "GET" && type?.endsWith("[]"))
      assert.ok(Number(response.headers.get("x-total-count")) > 0, `${route} is empty`);
    if (type) answers.push([type, answer]);
  }
  await assertTypes(project, "docs/reference/api-types.md", answers);
  assert.equal((await fetch(`${address}/healthz`)).status, 200);
  assert.equal((await fetch(`${address}/api/v1/assets`)).status, 401);
});
