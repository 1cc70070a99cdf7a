// What `import ... from "@puppi/sdk"` gives.

import type * as Api from "./api.js";
import { declare } from "./registry.js";

export const source: typeof Api.source = (options) => declare("source", options);

export const model: typeof Api.model = (options) => declare("model", options);

export const defineConfig: typeof Api.defineConfig = (config) => config;
