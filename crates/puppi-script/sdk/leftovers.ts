// Notices what an attempt leaves running. Such a worker is not used again, so that nothing from one
// attempt can fire during another.

import { log } from "./output.js";

interface Timer {
  readonly _destroyed?: boolean;
}

let timers: Timer[] = [];
let resources: string[] = [];
let environment = "";
let warned = false;
const folder = process.cwd();

/** Timers that were `unref`ed are not among Node's active resources, so they are tracked as they are made. */
export function trackTimers(): void {
  for (const name of ["setTimeout", "setInterval"] as const) {
    const tracked = new Proxy(globalThis[name], {
      apply(original, self, values) {
        const timer = Reflect.apply(original, self, values);
        if (timers.push(timer) % 1024 === 0) timers = timers.filter((known) => !known._destroyed);
        return timer;
      },
    });
    Object.assign(globalThis, { [name]: tracked });
  }
}

export function markStart(): void {
  process.chdir(folder);
  warned = false;
  timers = [];
  resources = process.getActiveResourcesInfo();
  environment = JSON.stringify(process.env);
}

export function warnOfUnfinishedWork(): void {
  if (!warned)
    log(
      "warn",
      "the code was still at work when its function returned, and rows emitted after that are not stored (is an await missing?)",
    );
  warned = true;
}

export function hasLeftovers(): boolean {
  // An idle connection is no sign of a mistake, so sockets are not counted.
  const work = (all: string[]) => all.filter((kind) => /Req|Timeout|Immediate|Process/.test(kind)).length;
  if (work(process.getActiveResourcesInfo()) > work(resources)) warnOfUnfinishedWork();
  return (
    timers.some((timer) => !timer._destroyed) ||
    process.getActiveResourcesInfo().sort().join() !== resources.sort().join() ||
    JSON.stringify(process.env) !== environment
  );
}
