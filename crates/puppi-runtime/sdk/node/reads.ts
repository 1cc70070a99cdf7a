// Notes what the code reads besides its inputs, so that a run skips only what would give the same rows again.

import { createRequire, syncBuiltinESMExports } from "node:module";
import { relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { callSites, isObject, type Site } from "./registry.js";
import { observe } from "./wrap.js";

/** Beyond this many reads by top-level code, they are no longer traced to their places. */
const MOST_TRACED = 2000;
const require = createRequire(import.meta.url);
const root = process.cwd();
const ownFolder = new URL(".", import.meta.url);

// Dates and `Intl` follow these without asking `process.env`.
const variables = new Set<string>(["TZ", "LANG", "LC_ALL"]);
const files = new Set<string>();
const fileTimes = new Set<string>();
/** For each time that top-level code read something volatile, the project's own calls that led to it. */
const atLoad: Site[][] = [];
let loading = true;
let volatile = false;

export function noteVariable(name: string): void {
  variables.add(name);
}

/** Ends the load, and gives its volatile reads. One with no sites could not be traced. */
export function endLoading(): readonly Site[][] {
  loading = false;
  return atLoad;
}

export function allReads(): object {
  // Node reads a CommonJS file for `import()` by a way of its own.
  for (const file of Object.keys(require.cache)) if (!file.includes(`${sep}node_modules${sep}`)) noteFile(file, files);
  const volatileAtLoad = atLoad.length > 0;
  return { variables: [...variables], files: [...files], fileTimes: [...fileTimes], volatile, volatileAtLoad };
}

/** Packages often read the clock or draw a number as they load, for themselves. */
function noteVolatile(mayBePrivate: boolean): void {
  if (!loading) volatile = true;
  else if (atLoad.length === MOST_TRACED) atLoad.push([]);
  else if (atLoad.length < MOST_TRACED) {
    const isOwn = ({ url }: Site) =>
      (url.startsWith(ownFolder.href) || url.startsWith(fileURLToPath(ownFolder))) && !url.includes("/puppi-sdk-");
    const sites = callSites().filter(isOwn);
    if (sites.length > 0 || !mayBePrivate) atLoad.push(sites);
  }
}

function noteFile(given: unknown, among: Set<string>): void {
  const isPath = typeof given === "string" || given instanceof Uint8Array;
  if (!isPath && !(given instanceof URL && given.protocol === "file:")) return;
  const path = resolve(given instanceof URL ? fileURLToPath(given) : String(given));
  // The engine has fingerprints of the code, and of the packages that it loads.
  if (path.startsWith(fileURLToPath(ownFolder)) || (loading && path.includes(`${sep}node_modules${sep}`))) return;
  among.add(path.startsWith(root + sep) ? relative(root, path) : path);
}

export function watchReads(): void {
  watchVariables();
  watchFiles();
  watchClockAndChance();
  watchOtherProcesses();
  syncBuiltinESMExports();
}

function watchVariables(): void {
  const note = (name: string | symbol) => typeof name === "string" && variables.add(name);
  process.env = new Proxy(process.env, {
    get(all, name) {
      note(name);
      return Reflect.get(all, name);
    },
    has(all, name) {
      note(name);
      return Reflect.has(all, name);
    },
    set: (all, name, value) => Reflect.set(all, name, value),
    ownKeys(all) {
      if (!loading) note("*");
      return Reflect.ownKeys(all);
    },
  });
}

function watchFiles(): void {
  const fs = require("node:fs");
  const both = (...names: string[]) => names.flatMap((name) => [name, `${name}Sync`]);
  const isWriteOnly = (flags: unknown) =>
    typeof flags === "number" ? (flags & 3) === fs.constants.O_WRONLY : /^(w.*|a[^+]*)$/.test(String(flags));
  for (const owner of [fs, fs.promises]) {
    const readers = both("readFile", "exists", "access", "readlink", "copyFile", "openAsBlob");
    observe(owner, readers, ([path]) => noteFile(path, files));
    observe(owner, both("open"), ([path, flags]) => isWriteOnly(flags) || noteFile(path, files));
    observe(owner, both("stat", "lstat"), ([path]) => noteFile(path, fileTimes));
    observe(owner, both("readdir", "opendir"), ([path, options]) =>
      isObject(options) && options.recursive ? noteVolatile(false) : noteFile(path, files),
    );
    observe(owner, both("glob", "cp"), () => noteVolatile(false));
  }
  observe(process, ["loadEnvFile"], ([path = ".env"]) => noteFile(path, files));
}

function watchClockAndChance(): void {
  const note = () => noteVolatile(true);
  const crypto = require("node:crypto");
  observe(Date, ["now"], note);
  observe(performance, ["now"], note);
  observe(process.hrtime, ["bigint"], note);
  observe(process, ["hrtime", "uptime"], note);
  const now = (globalThis as { Temporal?: { Now: object } }).Temporal?.Now;
  observe(now, Object.getOwnPropertyNames(now ?? {}), note);
  observe(Math, ["random"], note);
  observe(crypto, ["randomBytes", "randomFill", "randomFillSync", "randomInt", "randomUUID"], note);
  observe(crypto.webcrypto, ["getRandomValues", "randomUUID"], note);

  // With no date, a format shows the present.
  const formats = Intl.DateTimeFormat.prototype;
  const formatOf = Object.getOwnPropertyDescriptor(formats, "format")?.get;
  observe(formats, ["formatToParts"], ([date]) => date === undefined && note());
  Object.defineProperty(formats, "format", {
    get() {
      const holder = { format: formatOf?.call(this) };
      observe(holder, ["format"], ([date]) => date === undefined && note());
      return holder.format;
    },
  });

  // A plain function, since rows make millions of dates and a proxy would slow each one.
  const Original = Date;
  function Watched(...values: [number]): unknown {
    if (!new.target || !values.length) note();
    if (!new.target) return Original();
    return new.target === Watched ? new Original(...values) : Reflect.construct(Original, values, new.target);
  }
  Object.defineProperties(Watched, Object.getOwnPropertyDescriptors(Original));
  Original.prototype.constructor = Watched;
  Object.assign(globalThis, { Date: Watched });
}

function watchOtherProcesses(): void {
  const note = () => noteVolatile(false);
  const children = require("node:child_process");
  observe(globalThis, ["fetch"], note);
  observe(require("node:net").Socket.prototype, ["connect"], note);
  observe(require("node:dgram").Socket.prototype, ["bind", "send"], note);
  observe(children.ChildProcess.prototype, ["spawn"], note);
  observe(children, ["spawnSync", "execSync", "execFileSync"], note);
  process.on("worker", note);
}
