// Follows a page as a reader would: writes its files and types its commands.

import assert from "node:assert/strict";
import { read } from "../../scripts/reference/product.js";
import { blocksOf } from "./pages.js";
import { provide } from "./services.js";

/** What differs from one run to the next, and what the manual shows in its place. @type {[RegExp, string][]} */
const UNSTABLE = [
  [/\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?![.+\d])/g, "2025-03-05 09:00:00"],
  [/(?<!T)\d\d:\d\d:\d\d\.\d{3}/g, "09:00:00.000"],
  [/\b(\d+ms|\d+\.\ds)\b/g, "9ms"],
  [/\d+m ago/g, "just now"],
  [/\b\d+(\.\d+)? (B|KiB|MiB)\b/g, "9 KiB"],
  [/(?<=--expect )[0-9a-f]{32}/g, "5d41402abc4b2a76b9719d911017c592"],
  [/[ \t]+$/gm, ""],
];

/** The notice of a first deploy, and the hints at the end of a result. They would fill half of a guide. */
const ROUTINE = /^note: nothing is deployed yet.*\n|\nNext: .*\n( {6}.*\n)*/gm;

/**
 * The page, with what its commands really printed in place of the output that it shows.
 * @param {import("./project.js").Test} test
 * @param {import("./project.js").Project} project
 * @param {string} page
 */
export async function replay(test, project, page, { isTour = false } = {}) {
  const steps = blocksOf(page).filter(
    ({ language, role }) => language === "console" || ["file", "append", "alert"].includes(role),
  );
  const { addresses, alerts } = await provide(test, project, steps.map(({ body }) => body).join(""));
  const real = (/** @type {string} */ text) => [...addresses].reduce((all, [a, b]) => all.replaceAll(a, b), text);
  const shown = (/** @type {string} */ text) => {
    const placed = [...addresses].reduce((all, [a, b]) => all.replaceAll(b, a), text);
    return UNSTABLE.reduce((all, [pattern, fixed]) => all.replace(pattern, fixed), placed).replace(/[^\n]$/, "$&\n");
  };

  /** @param {string} command */
  async function type(command) {
    if (command.startsWith("puppi cluster ")) {
      const greeting = await project.start(real(command).replace("--port 50050", "--port 0"));
      addresses.set("df://127.0.0.1:50050", greeting.match(/df:\S+/)?.[0] ?? assert.fail(greeting));
      return greeting;
    }
    if (!command.startsWith("puppi serve"))
      return project.shell(real(command), Number(command.match(/# exits (\d+)$/)?.[1] ?? 0));
    const { greeting, address, token } = await project.serve(command.replace("--sql-port 5433", "--sql-port 0"));
    if (command.includes("--sql-port"))
      addresses.set("127.0.0.1:5433", greeting.match(/([\d.:]+)\/prod/)?.[1] ?? assert.fail(greeting));
    addresses.set("http://127.0.0.1:7877", address).set("token=TOKEN", `token=${token}`);
    return greeting;
  }

  const text = read(page);
  let [replayed, copied] = ["", 0];
  for (const { role, path, body, start, lead } of steps) {
    if (role === "file" || role === "append") {
      assert.ok(lead.includes(`\`${path}\``), `the paragraph above a block does not name its file, ${path}`);
      project.write(path, real(body), { append: role === "append" });
      if (path.endsWith(".ts")) await project.typeCheck();
      continue;
    }
    replayed += text.slice(copied, start);
    copied = start + body.length;
    if (role === "alert") {
      assert.ok(alerts.length > 0, "the webhook received nothing");
      for (const alert of alerts.splice(0)) replayed += shown(JSON.parse(alert).text);
    }
    // A command goes on to the next line after a backslash.
    for (const [, command = ""] of body.matchAll(/^\$ ((?:.*\\\n)*.*)$/gm)) {
      const output = shown(await type(command));
      replayed += `$ ${command}\n${isTour ? output : output.replace(ROUTINE, "")}`;
    }
  }
  return replayed + text.slice(copied);
}
