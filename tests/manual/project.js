// A real project in a temporary folder, with a shell in which `puppi` is the binary under test.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { binary, puppi, REPOSITORY } from "../../scripts/reference/product.js";

/** @typedef {import("node:test").TestContext} Test */

export class Project {
  #root = mkdtempSync(join(tmpdir(), "puppi-manual-"));
  /** One level down, so that an example can write to `..`. */
  folder = join(this.#root, "project");
  /** No other variable reaches an example, so it cannot meet a real database or bucket. @type {NodeJS.ProcessEnv} */
  env = { PATH: `${this.#root}/bin:${process.env.PATH}`, HOME: this.#root, USER: "you", PYTHONUTF8: "1" };
  /** @type {import("node:child_process").ChildProcess[]} */
  #servers = [];

  /** An empty folder. @param {Test} test */
  constructor(test) {
    mkdirSync(this.folder);
    mkdirSync(join(this.#root, "bin"));
    symlinkSync(binary(), join(this.#root, "bin/puppi"));
    mkdirSync(join(this.#root, "node_modules"));
    symlinkSync(join(REPOSITORY, "node_modules/zod"), join(this.#root, "node_modules/zod"));
    test.after(async () => {
      for (const server of this.#servers.reverse()) if (server.kill("SIGTERM")) await once(server, "exit");
      rmSync(this.#root, { recursive: true, force: true, maxRetries: 5 });
    });
  }

  /** As `puppi init` leaves it. @param {Test} test */
  static started(test) {
    const project = new Project(test);
    puppi(["init"], { cwd: project.folder });
    return project;
  }

  /** A copy of an example, not yet deployed. @param {Test} test */
  static example(test, name = "shop") {
    const project = new Project(test);
    const filter = (/** @type {string} */ path) => !path.endsWith(".puppi");
    cpSync(join(REPOSITORY, "examples", name), project.folder, { recursive: true, filter });
    return project;
  }

  /**
   * @param {string} path
   * @param {string} content
   */
  write(path, content, { append = false } = {}) {
    mkdirSync(dirname(join(this.folder, path)), { recursive: true });
    (append ? appendFileSync : writeFileSync)(join(this.folder, path), content);
  }

  /**
   * What a command prints on both streams. Any other exit code than `exit` fails the test.
   * @param {string} command
   */
  async shell(command, exit = 0) {
    const child = spawn("sh", ["-c", `exec 2>&1; ${command}`], {
      cwd: this.folder,
      env: this.env,
      stdio: ["ignore", "pipe", "ignore"],
      timeout: 120_000,
    });
    const [output, [status]] = await Promise.all([text(child.stdout), once(child, "exit")]);
    assert.equal(status, exit, `\`${command}\` ended with ${status}, not ${exit}:\n${output}`);
    return output;
  }

  typeCheck() {
    return this.shell(`"${join(REPOSITORY, "node_modules/.bin/tsc")}" --noEmit`);
  }

  /** Starts a command that goes on until the test ends, and gives its first line. @param {string} command */
  async start(command) {
    const server = spawn("sh", ["-c", `exec ${command} 2>&1`], { cwd: this.folder, env: this.env });
    this.#servers.push(server);
    const [greeting] = await once(createInterface({ input: server.stdout }), "line", {
      signal: AbortSignal.timeout(60_000),
    });
    return String(greeting);
  }

  /** Starts `puppi serve` on a free port of loopback. */
  async serve(command = "puppi serve") {
    const greeting = await this.start(`${command} --port 0`);
    const [, address, token] = greeting.match(/(http:\/\/[\d.:]+)\/#token=(\S+)/) ?? [];
    assert.ok(address && token, `puppi serve gave no link: ${greeting}`);
    return { greeting, address, token };
  }
}
