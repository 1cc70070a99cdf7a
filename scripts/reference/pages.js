// A reference page is written by hand, except for what stands between these two comments:
//
//   <!-- generated: GENERATOR ARGUMENT... -->
//   <!-- end -->

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { commands } from "./commands.js";
import { apiTypes, jsonFields } from "./json.js";
import { limits } from "./limits.js";
import { options } from "./options.js";
import { REPOSITORY } from "./product.js";
import { routes } from "./routes.js";

/** @type {Record<string, (...words: string[]) => string>} */
const GENERATORS = { apiTypes, commands, jsonFields, limits, options, routes };

export function referencePages() {
  const folder = join(REPOSITORY, "docs/reference");
  return readdirSync(folder).map((name) => join(folder, name));
}

/** @param {string} page */
export function regenerate(page) {
  return page.replace(/^<!-- generated: (.+) -->\n[\s\S]*?^<!-- end -->$/gm, (_, /** @type {string} */ call) => {
    const [name = "", ...words] = call.split(" ");
    const generate = GENERATORS[name];
    if (!generate) throw new Error(`there is no generator called ${name}`);
    return `<!-- generated: ${call} -->\n\n${generate(...words)}\n\n<!-- end -->`;
  });
}
