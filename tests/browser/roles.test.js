import assert from "node:assert/strict";
import { test } from "node:test";
import { button, link, main, shows, visit } from "./chromium.js";
import { Project, signIns } from "./project.js";

const OFFERED = {
  viewer: [],
  operator: ["Release", "Diff"],
  admin: ["Release", "Diff", "New environment"],
};

test("the page offers what the role allows", async (t) => {
  const project = await Project.shopWithHeldWrite(t);
  const url = await project.serve();
  for (const [role, offered] of Object.entries(OFFERED)) {
    const { token } = await project.puppi(`token create ${role}-user --role ${role}`);
    signIns.set(url, `#token=${token}`);
    const page = await visit(t, `${url}/assets/shop/order`);
    const refused = [];
    page.on("response", (answer) => answer.status() === 403 && refused.push(answer.url()));
    await button(page, `Sign out ${role}-user (${role})`).waitFor();
    await shows(main(page), /is held.*Rows over time/s);
    const counts = { Release: await button(page, "Release").count(), Diff: await link(page, "Diff").count() };

    for (const [address, text] of Object.entries({
      "/": "shop/order",
      "/runs/r2": "blocked",
      "/environments": "prod",
    })) {
      await page.goto(address);
      await shows(main(page), text);
    }
    counts["New environment"] = await button(page, "New environment").count();
    assert.deepEqual(
      Object.keys(counts).filter((name) => counts[name] > 0),
      offered,
    );
    assert.deepEqual(refused, []);
  }
});
