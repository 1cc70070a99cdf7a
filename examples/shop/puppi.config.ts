import { defineConfig } from "@puppi/sdk";

export default defineConfig({ name: "shop", retention: { keep: 10 } });
