import assert from "node:assert/strict";
import { test } from "node:test";
import { button, link, main, region, shows, visit } from "./chromium.js";
import { Project } from "./project.js";

const markup = (place) => `<script>document.title='${place}'</script><img src=/${place}>`;

test("markup in a value, a column name, a log line or a reason stays text", async (t) => {
  const project = Project.declaring(
    t,
    `import { existsSync } from "node:fs";
    source({
      key: "raw/comment",
      description: "${markup("description")}",
      schema: { id: "integer", "${markup("column")}": "integer" },
      run(ctx) {
        ctx.log("${markup("log")}");
        return ctx.emit({ id: 1, "${markup("column")}": existsSync("spoilt") ? "${markup("value")}" : 0 });
      },
      checks: { custom: { polite: { run: () => ({ result: "pass", detail: "${markup("detail")}" }) } } },
    });`,
  );
  await project.puppi("run");
  project.write("spoilt", "");
  await project.puppi("run", { exit: 1 });
  const page = await visit(t, await project.serve());

  async function showsAsText(...places) {
    for (const place of places) await shows(main(page), markup(place));
    assert.equal(await main(page).locator("script, img").count(), 0);
  }

  await showsAsText("column");
  await link(region(page, "Inbox"), /raw\/comment/).click();
  await showsAsText("value", "column", "description");
  for (const [tab, ...places] of [
    ["Summary", "column", "detail"],
    ["Preview", "column", "value"],
    ["Diff", "column", "value"],
  ]) {
    await link(page, tab).click();
    await shows(page.locator(".tabs [aria-current]"), tab);
    await showsAsText(...places);
  }
  await button(page, "Release").click();
  await page.getByLabel("Accept it as it is").check();
  await page.getByLabel("Reason").fill(markup("reason"));
  await button(page, "Show what it would do").click();
  await button(page.getByRole("dialog"), "Release").click();
  await shows(region(page, "Events"), "was released");
  await showsAsText("reason");
  await page.goto("/runs/r2");
  await showsAsText("log", "column");
  await page.goto(`/assets/raw/comment?write=${encodeURIComponent(markup("address"))}`);
  await showsAsText("address");
});

test("offending rows are exact, and a preview turns its pages", async (t) => {
  const project = Project.declaring(
    t,
    `source({
      key: "raw/event",
      schema: { id: "integer", note: "string" },
      run: (ctx) =>
        ctx.emit(Array.from({ length: 120 }, (_, i) => ({ id: 9007199254740993n + BigInt(i), note: i < 30 ? null : "n" + i }))),
    });`,
  );
  await project.puppi("run", { exit: 1 });
  const page = await visit(t, `${await project.serve()}/assets/raw/event?tab=offending`);

  await shows(page.getByRole("row"), "9007199254740993");
  await shows(main(page), /30 of 120 rows.*These are the first 10/s);
  await link(page, "Show more").click();
  await shows(page.getByRole("row"), "9007199254741022");

  await link(page, "Preview").click();
  await button(page, "Next page").click();
  await shows(page.getByRole("row"), "n50");
  await page.keyboard.press("Enter");
  await shows(page.getByRole("row"), "n119");
  await page.reload();
  await shows(main(page), "101–120 of 120");
});
