// What `import ... from "@puppi/sdk"` gives.

import type * as Api from "./api.js";
import { declare } from "./registry.js";

export const source: typeof Api.source = (options) => declare("source", options);

export const model: typeof Api.model = (options) => declare("model", options);

export const destination: typeof Api.destination = (options) => void declare("destination", options);

class Env implements Api.Env {
  constructor(readonly $env: string) {}

  toString(): never {
    throw new TypeError(`env("${this.$env}") stands for a whole option, and is not text; in \`run\`, use ctx.env`);
  }
}

export const env: typeof Api.env = (name) => new Env(name);

export const defineConfig: typeof Api.defineConfig = (config) => config;
