// `npm run reference`: rewrites the generated parts of docs/reference. $PUPPI is the binary to describe.

import { readFileSync, writeFileSync } from "node:fs";
import { referencePages, regenerate } from "./pages.js";

for (const page of referencePages()) writeFileSync(page, regenerate(readFileSync(page, "utf8")));
