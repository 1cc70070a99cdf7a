// The manual's examples do what it shows. `UPDATE_DOCS=1` rewrites the output in the pages.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { REPOSITORY, read } from "../../scripts/reference/product.js";
import { blocksOf, PAGES, UPDATING } from "./pages.js";
import { Project } from "./project.js";
import { replay } from "./replay.js";

const SHOP = "examples/shop/README.md";

/**
 * What a page's output is there to prove, so that `UPDATE_DOCS=1` cannot rewrite it into something else.
 * @type {Record<string, (page: string, project: Project) => unknown>}
 */
const CLAIMS = {
  [SHOP]: async (page, project) => {
    const held = blocksOf("README.md").find(({ language }) => language === "text");
    assert.ok(held && page.includes(held.body), "README.md shows other output than the example gives");
    assert.equal(await project.shell(`puppi query --format csv 'select count(*) as n from "core/sale"'`), "n\n13\n");
  },
  "docs/guides/read-with-duckdb-or-polars.md": (page) => {
    const printed = page.split("$ python read.py\n")[1]?.split("```")[0] ?? "";
    const times = ["kettle", "teapot", "gift", "spoilt"].map((word) => printed.split(word).length - 1);
    assert.deepEqual(times, [2, 2, 2, 0], "both tools read every published file, and nothing that is held");
  },
  "docs/guides/write-sql-models.md": (page) => assert.match(page, /^name +size +tag\nkettle +2 +steel\n/m),
  "docs/guides/detect-anomalies.md": (page) => assert.match(page, /amount: median \d,\d00, usually \d\d/),
  "docs/guides/coming-from-dbt.md": (page) => assert.match(page, /not_null_sales_amount[\s\S]*\nn\n3\n/),
  "docs/guides/keep-secrets.md": (page) => assert.match(page, /token \*\*\*/),
};

/** The tours start elsewhere than the guides, and show all that a command prints. */
const TOURS = new Map([
  [SHOP, (/** @type {import("./project.js").Test} */ t) => Project.example(t)],
  ["docs/guides/coming-from-dbt.md", (t) => Project.example(t, "bakery")],
  ["docs/guides/start-a-sql-project.md", (t) => new Project(t)],
  ["docs/guides/get-started.md", (t) => new Project(t)],
]);

const withExamples = PAGES.filter((page) => blocksOf(page).some(({ language }) => language === "console"));

describe("the examples", { concurrency: 2 }, () => {
  for (const page of new Set([...withExamples, ...Object.keys(CLAIMS)])) {
    test(page, async (t) => {
      const project = (TOURS.get(page) ?? Project.started)(t);
      const replayed = await replay(t, project, page, { isTour: TOURS.has(page) });
      if (UPDATING) writeFileSync(join(REPOSITORY, page), replayed);
      assert.equal(replayed, read(page));
      await CLAIMS[page]?.(replayed, project);
    });
  }
});

test("the first steps in README.md run", async (t) => {
  const steps = read("README.md").match(/^puppi init.*$/m)?.[0];
  assert.ok(steps);
  assert.match(await new Project(t).shell(steps), /Run r1 succeeded/);
});
