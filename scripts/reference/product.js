// What the reference is generated from: the repository's files, and the binary.

import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));

/** @param {string} path From the repository's root. */
export const read = (path) => readFileSync(join(REPOSITORY, path), "utf8");

export function binary() {
  if (!process.env.PUPPI) throw new Error("set PUPPI to the binary, such as target/debug/puppi");
  return resolve(process.env.PUPPI);
}

/**
 * What the binary prints on standard output. Any other exit code than `exit` is an error.
 * @param {string[]} words
 */
export function puppi(words, { cwd = REPOSITORY, exit = 0 } = {}) {
  const { error, status, stdout, stderr } = spawnSync(binary(), words, { cwd, encoding: "utf8" });
  if (error) throw error;
  if (status !== exit) throw new Error(`puppi ${words.join(" ")} ended with ${status}\n${stdout}${stderr}`);
  return stdout;
}
