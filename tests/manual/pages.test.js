// The pages hold together, and name only commands that exist.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { readHelp } from "../../scripts/reference/commands.js";
import { REPOSITORY, read } from "../../scripts/reference/product.js";
import { blocksOf, GUIDES, PAGES, proseOf } from "./pages.js";

/** @param {string} page */
const linksOf = (page) =>
  [...proseOf(page).matchAll(/\]\(([^):#]*)(?:#([^)]*))?\)/g)].map(([link, path, anchor]) => ({
    link,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));

/** @param {string} page */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading = ""]) =>
    heading
      .toLowerCase()
      .replaceAll(" ", "-")
      .replace(/[^\w-]/g, ""),
  );

test("every link leads somewhere", () => {
  const links = PAGES.flatMap((page) => linksOf(page).map((link) => ({ page, ...link })));
  assert.ok(links.length > PAGES.length);
  const broken = links.filter(
    ({ target, anchor }) => !existsSync(join(REPOSITORY, target)) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  assert.deepEqual(
    broken.map(({ page, link }) => `${page}: ${link}`),
    [],
  );
});

test("the index lists every page", () => {
  const listed = ["docs/README.md", ...linksOf("docs/README.md").map(({ target }) => target)];
  assert.deepEqual(
    PAGES.filter((page) => page.startsWith("docs/") && !listed.includes(page)),
    [],
  );
});

test("every guide has an example before its first section", () => {
  assert.ok(GUIDES.length > 0);
  assert.deepEqual(
    GUIDES.filter((page) => !read(page).split("\n## ")[0]?.includes("```")),
    [],
  );
});

test("no code block escapes the tests by a slip in its fence", () => {
  const known = /^(console|sh|text|text alert|ts|ts types|\w+ (file|append))$/;
  for (const page of PAGES.filter((page) => page !== "docs/architecture.md")) {
    const blocks = blocksOf(page);
    assert.equal(blocks.length * 2, read(page).match(/^\s*```/gm)?.length ?? 0, `${page} has a malformed fence`);
    for (const { language, role } of blocks) assert.match(`${language} ${role}`.trim(), known, page);
  }
});

test("every command that a page mentions exists, with its options", () => {
  const { commands } = readHelp();
  const mentions = PAGES.flatMap((page) => {
    const scripts = blocksOf(page).filter(({ language }) => language === "sh");
    const inline = [...proseOf(page).matchAll(/`puppi ((?:cluster |contract |env |token )?[a-z]+)([^`]*)`/g)];
    const typed = scripts.flatMap(({ body }) => [
      ...body.matchAll(/^puppi ((?:cluster |contract |env |token )?[a-z]+)([^#&\n]*)/gm),
    ]);
    return [...inline, ...typed].map(([, name, rest = ""]) => ({ page, name, options: rest.match(/--[\w-]+/g) ?? [] }));
  });
  assert.ok(mentions.length > 0);
  for (const { page, name, options } of mentions) {
    const known = commands.find((command) => command.name === name)?.own.match(/--[\w-]+/g);
    assert.ok(known, `${page} mentions puppi ${name}`);
    for (const option of options) assert.ok(known.includes(option), `${page} mentions puppi ${name} ${option}`);
  }
});
