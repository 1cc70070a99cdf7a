// `npm run reference`: rewrites the page's types, the schema of puppi.yml and the generated parts of docs/reference. $PUPPI is the binary to describe.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PAGE_TYPES, pageTypes } from "./json.js";
import { referencePages, regenerate } from "./pages.js";
import { REPOSITORY } from "./product.js";
import { SCHEMA_FILE, yamlSchema } from "./schema.js";

writeFileSync(join(REPOSITORY, SCHEMA_FILE), yamlSchema());
writeFileSync(join(REPOSITORY, PAGE_TYPES), pageTypes());
for (const page of referencePages()) writeFileSync(page, regenerate(readFileSync(page, "utf8")));
