import assert from "node:assert/strict";
import { test } from "node:test";
import { button, link, main, region, shows, visit } from "./chromium.js";
import { Project } from "./project.js";

const lane = (page, key) => link(region(page, "Timeline"), new RegExp(key));

test("a run is started, followed as it goes, and cancelled", async (t) => {
  // Each source waits for a file, so the test decides when it ends.
  const project = Project.declaring(
    t,
    `import { existsSync } from "node:fs";
    async function wait(ctx, file) {
      ctx.log("waiting for " + file);
      while (!existsSync(file) && !ctx.signal.aborted) await new Promise((done) => setTimeout(done, 50));
      await ctx.emit({ id: 1 });
    }
    source({ key: "raw/first", run: (ctx) => wait(ctx, "go") });
    model({ key: "core/second", deps: ["raw/first"], run: (ctx) => wait(ctx, "never") });`,
  );
  await project.puppi("deploy");
  const page = await visit(t, `${await project.serve()}/assets/raw/first`);
  const dialog = page.getByRole("dialog");

  await button(page, "Run").click();
  await dialog.getByLabel("With everything downstream").check();
  await button(dialog, "Start the run").click();
  await shows(lane(page, "raw/first"), "running");
  await shows(page.getByRole("log"), "waiting for go");

  project.write("go", "");
  await shows(lane(page, "raw/first"), "succeeded");
  await shows(lane(page, "core/second"), "running");
  await shows(page.getByRole("log"), "waiting for never");

  await button(page, "Cancel").click();
  await button(dialog, "Cancel the run").click();
  await shows(lane(page, "core/second"), "cancelled");
  await button(page, "Run again").waitFor();
  assert.equal((await project.puppi("runs r1")).status, "cancelled");

  await lane(page, "raw/first").click();
  await page.getByText("waiting for never").waitFor({ state: "detached" });
  await shows(page.getByRole("log"), "waiting for go");
  await link(main(page), "Runs").click();
  await shows(page.getByRole("row"), /r1.*cancelled.*1 cancelled, 1 succeeded/);
});

test("a run from the command line appears by itself, with its error, its tries and the end of its log", async (t) => {
  const project = Project.declaring(
    t,
    `source({
      key: "raw/flaky",
      retries: 1,
      run(ctx) {
        for (let line = 1; line <= 300; line++) ctx.log("line " + line);
        throw new Error("the warehouse is shut");
      },
    });
    model({ key: "core/after", sql: 'select * from "raw/flaky"' });`,
  );
  await project.puppi("deploy");
  const page = await visit(t, `${await project.serve()}/runs`);
  await shows(main(page), "Nothing has been run yet");

  await button(page, "Run").click();
  await page.getByRole("dialog").getByLabel("Assets").fill("raw/flakey");
  await page.keyboard.press("Enter");
  await shows(page.getByRole("dialog").getByRole("alert"), "raw/flaky");
  await page.keyboard.press("Escape");

  await project.puppi("run", { exit: 1 });
  await link(page, "r1").click();
  await shows(region(page, "Attempt 2 at raw/flaky"), "the warehouse is shut");
  await shows(lane(page, "core/after"), "blocked");
  assert.equal(
    await lane(page, "raw/flaky")
      .getByTitle(/^Attempt/)
      .count(),
    2,
  );
  await shows(region(page, "Log"), /line 300.*the warehouse is shut.*501–/s);
  await button(region(page, "Log"), "Previous page").click();
  await shows(region(page, "Log"), "1–500 of");
});

test("incremental assets, destinations and schedules say what they did", async (t) => {
  const project = Project.declaring(
    t,
    `const events = source({
      key: "app/event",
      mode: "incremental",
      cursor: "id",
      schema: { id: "integer" },
      schedule: { cron: "0 0 29 2 *" },
      run: (ctx) => ctx.emit([{ id: 41 }, { id: 42 }].filter(({ id }) => id > (ctx.cursorFrom ?? 0))),
    });
    destination({ key: "out/events", from: events, file: "out/events.csv" });`,
  );
  await project.puppi("run");
  await project.puppi("run");
  const page = await visit(t, `${await project.serve()}/runs/r2`);
  await shows(lane(page, "app/event"), "unchanged");

  await link(page, "Schedules").click();
  await shows(page.getByRole("row"), /app\/event.*0 0 29 2 \*.*none yet/);
  await link(page, "app/event").click();
  await shows(main(page), /Cursor\s*42/);
  await button(page, "Run").click();
  await page.getByLabel("With everything downstream").check();
  await page.getByLabel("Full refresh").check();
  await button(page, "Start the run").click();
  await shows(lane(page, "app/event"), "succeeded");
  await shows(lane(page, "out/events"), "delivered");

  await page.goto("/assets/out/events");
  await shows(main(page), /file destination.*Delivered/s);
  assert.equal(await link(page, "Preview").or(button(page, "Roll back")).count(), 0);
});
