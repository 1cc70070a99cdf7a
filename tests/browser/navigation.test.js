import assert from "node:assert/strict";
import { test } from "node:test";
import { button, graph, link, main, region, shows, visit } from "./chromium.js";
import { Project } from "./project.js";

const VIEWS = {
  "/?q=sale": /Matches\s*1/,
  "/?view=list&state=held": /held by schema_contract/,
  "/?around=mart/daily_revenue": /Lineage of mart\/daily_revenue.*core\/sale/s,
  "/assets/shop/order": /is held.*Rows over time/s,
  "/assets/shop/order?tab=offending": /POT-09/,
  "/assets/shop/order?tab=diff&key=id": /7 unchanged/,
  "/assets/shop/order?tab=preview": /POT-09/,
  "/assets/shop/order?tab=files": /2025-03-05.csv.*held/s,
  "/sql": /It only reads/,
  "/assets/shop/order?tab=history": /was held in r2/,
  "/assets/shop/order?tab=lineage": /mart\/customer_tier/,
  "/runs": /r2.*r1/s,
  "/runs/r2?status=blocked": /mart\/daily_revenue/,
  "/deployments": /d1.*active/s,
  "/deployments/d1": /shop\/order\s*added/,
  "/schedules": /No asset has a schedule/,
};

test("the shop", async (t) => {
  const project = await Project.shopWithHeldWrite(t);
  const url = await project.serve();

  await t.test("every view has a link, and fits a phone", async (t) => {
    const page = await visit(t, url, { viewport: { width: 360, height: 740 } });
    for (const [address, expected] of Object.entries(VIEWS)) {
      await page.goto(address);
      await shows(main(page), expected);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, address);
    }
  });

  await t.test("on a phone, the offending value is on the screen", async (t) => {
    const page = await visit(t, `${url}/assets/shop/order?tab=offending`, { viewport: { width: 360, height: 740 } });
    const { x, width } = await region(page, "schema_contract").getByRole("cell", { name: "two" }).boundingBox();
    assert.ok(x >= 0 && x + width <= 360);
  });

  await t.test("what a held write holds up is named, and marked", async (t) => {
    const page = await visit(t, url);
    await shows(region(page, "Inbox"), "Holds up core/sale, ");
    await shows(link(graph(page), /mart\/daily_revenue/), "held up");
    await link(graph(page), /mart\/daily_revenue/).click();
    await shows(region(page, "It is held up"), "shop/order");
  });

  await t.test("signing out ends every tab's session", async (t) => {
    const page = await visit(t, `${url}/runs`);
    const other = await page.context().newPage();
    await other.goto(`${url}/runs`);
    await shows(main(other), "r2");
    await button(page, /^Sign out/).click();
    for (const tab of [page, other]) await shows(main(tab), "This server needs a token");
  });

  await t.test("the keyboard is enough", async (t) => {
    const page = await visit(t, url);
    const { keyboard } = page;
    const focused = page.locator(":focus");
    await link(graph(page), /core\/sale/).waitFor();

    await keyboard.press("/");
    await keyboard.type("mart tier");
    await shows(region(page, "Matches"), /Matches\s*1\s*mart\/customer_tier/);
    await keyboard.press("Control+k");
    await page.getByRole("combobox").waitFor();
    await keyboard.type("shop/");
    await keyboard.press("ArrowDown");
    await keyboard.press("ArrowUp");
    await keyboard.press("Enter");
    await shows(page.getByRole("heading", { level: 1 }), "shop/order");

    for (let tabs = 0; tabs < 10 && (await focused.innerText()) !== "Release"; tabs++) await keyboard.press("Tab");
    await keyboard.press("Enter");
    await page.locator("dialog textarea:focus").waitFor();
    await keyboard.press("Escape");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    assert.equal(await focused.innerText(), "Release");

    await keyboard.type("gr");
    await shows(page.getByRole("heading", { level: 1 }), "Runs");
    await page.goBack();
    await shows(page.getByRole("heading", { level: 1 }), "shop/order");
    await page.goBack();
    assert.equal(await page.getByRole("searchbox").inputValue(), "mart tier");
  });

  await t.test("the theme follows the system until another is chosen", async (t) => {
    const page = await visit(t, url, { colorScheme: "dark" });
    const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const dark = await ground();
    await button(page, "Use the light theme").click();
    await page.reload();
    await button(page, "Use the dark theme").waitFor();
    assert.notEqual(await ground(), dark);
  });

  await t.test("what does not exist is said so", async (t) => {
    const page = await visit(t, `${url}/assets/shop/ordr`);
    await shows(page.getByRole("alert"), /shop\/ordr.*shop\/order/s);
    await page.goto("/runs/r99");
    await shows(page.getByRole("alert"), "no run r99");
    await page.goto("/nowhere");
    await shows(main(page), "There is no such page");
  });
});

test("an empty project offers its first run, and a server that goes away is noticed", async (t) => {
  const project = Project.declaring(t, 'model({ key: "one", sql: "select 1 as id" });');
  const url = await project.serve();
  const page = await visit(t, `${url}/deployments`);
  await shows(main(page), "Nothing is deployed yet");
  await link(page, "Assets").click();
  await button(page, "Deploy and run").click();
  await button(page, "Start the run").click();
  await shows(page.getByRole("status"), "succeeded");
  await link(page, "Assets").click();
  await shows(link(graph(page), /one/), "current");

  await project.stopServing();
  await shows(page.getByRole("alert"), "does not answer");
  await shows(link(graph(page), /one/), "current");
  await project.serve({ port: new URL(url).port });
  await page.getByRole("alert").waitFor({ state: "detached" });
});

test("a server with a token asks for it once", async (t) => {
  const project = Project.shop(t);
  const page = await visit(t, `${await project.serve({ env: { PUPPI_TOKEN: "a-token-for-this-test" } })}/runs`);
  await page.getByLabel("Token").fill("another");
  await page.keyboard.press("Enter");
  await shows(page.getByRole("alert"), "did not accept");
  await page.getByLabel("Token").fill("a-token-for-this-test");
  await page.keyboard.press("Enter");
  await shows(main(page), "Nothing has been run yet");
  await page.reload();
  await shows(main(page), "Nothing has been run yet");
});

test("the printed link signs in this tab and the next, and leaves no token in the address", async (t) => {
  const url = await Project.shop(t).serve();
  const page = await visit(t, `${url}/runs`);
  await shows(main(page), "Nothing has been run yet");
  assert.equal(page.url(), `${url}/runs`);
  const next = await page.context().newPage();
  await next.goto(`${url}/runs`);
  await shows(main(next), "Nothing has been run yet");

  await Promise.all([page.close(), next.close()]);
  const stranger = await page.context().newPage();
  await stranger.goto(url);
  await shows(main(stranger), "This server needs a token");
});

test("a hung server is noticed wherever the page is scrolled, stops the timers, and is caught up with", async (t) => {
  const project = Project.declaring(
    t,
    `source({ key: "slow", run: () => new Promise((done) => setTimeout(done, 600_000)) });
    for (let n = 0; n < 60; n++) model({ key: "m" + n, deps: ["slow"], run() {} });`,
  );
  await project.puppi("deploy");
  const page = await visit(t, `${await project.serve()}/runs`, { viewport: { width: 360, height: 400 } });
  await button(page, "Run").click();
  await button(page, "Start the run").click();
  await shows(region(page, "Timeline"), "60 queued");
  project.signal("SIGSTOP");
  await page.evaluate(() => scrollTo(0, 10_000));
  await shows(page.getByRole("alert"), "does not answer");
  assert.equal((await page.getByRole("alert").boundingBox()).y, 0);

  const took = () => link(region(page, "Timeline"), /^slow/).innerText();
  const frozen = await took();
  await page.waitForEvent("requestfailed");
  await page.waitForEvent("request");
  assert.equal(await took(), frozen);
  project.signal("SIGCONT");
  await project.puppi("cancel r1");
  await page.getByRole("alert").waitFor({ state: "detached" });
  await shows(page.getByRole("status"), "cancelled");
});
