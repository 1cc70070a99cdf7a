// The manual's pages, and their code blocks. CONTRIBUTING.md says what each kind of block means.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { REPOSITORY, read } from "../../scripts/reference/product.js";

/** Paths from the repository's root. */
export const PAGES = [
  ...["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "examples/shop/README.md", "examples/bakery/README.md"],
  ...readdirSync(join(REPOSITORY, "docs"), { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".md"))
    .map((path) => `docs/${path}`)
    .sort(),
];

export const GUIDES = PAGES.filter((page) => page.startsWith("docs/guides/"));

export const UPDATING = Boolean(process.env.UPDATE_DOCS);

/**
 * @typedef {object} Block
 * @property {string} language
 * @property {string} role What follows the language on the opening fence, up to any `=`.
 * @property {string} path What follows that `=`.
 * @property {string} body
 * @property {number} start Where the body starts in the page.
 * @property {string} lead The paragraph above the block.
 */

const FENCED = /^```(\w*) ?(\w*)=?(\S*)\n([\s\S]*?)^```$/gm;

/**
 * @param {string} page
 * @returns {Block[]}
 */
export function blocksOf(page) {
  const text = read(page);
  return [...text.matchAll(FENCED)].map(({ 1: language = "", 2: role = "", 3: path = "", 4: body = "", index }) => {
    const lead = text.slice(0, index).trimEnd().split("\n\n").at(-1) ?? "";
    return { language, role, path, body, start: text.indexOf("\n", index) + 1, lead };
  });
}

/** @param {string} page */
export const proseOf = (page) => read(page).replace(FENCED, "");
