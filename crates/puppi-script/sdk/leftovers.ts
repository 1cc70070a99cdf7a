// Notices what an attempt leaves running. Such a worker is not used again, so that nothing from one
// attempt can fire during another.

import { subscribe } from "node:diagnostics_channel";
import { log } from "./output.js";

interface Timer {
  readonly _destroyed?: boolean;
}

let timers: Timer[] = [];
let resources: string[] = [];
let environment = "";
let warned = false;
/** HTTP requests that have had no answer yet. */
const unanswered = new Set<unknown>();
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

/** An open socket may be idle, so requests are counted instead. */
export function trackRequests(): void {
  const request = (message: unknown) => (message as { request: unknown }).request;
  for (const name of ["undici:request:create", "http.client.request.start"]) {
    subscribe(name, (message) => unanswered.add(request(message)));
  }
  for (const name of ["undici:request:headers", "undici:request:error", "http.client.response.finish"]) {
    subscribe(name, (message) => unanswered.delete(request(message)));
  }
}

export function markStart(): void {
  process.chdir(folder);
  warned = false;
  timers = [];
  unanswered.clear();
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
  const waiting = [...unanswered].some((request) => !(request as { destroyed?: boolean }).destroyed);
  const work = (all: string[]) => all.filter((kind) => /Req|Timeout|Immediate|Process/.test(kind)).length;
  if (waiting || work(process.getActiveResourcesInfo()) > work(resources)) warnOfUnfinishedWork();
  return (
    waiting ||
    timers.some((timer) => !timer._destroyed) ||
    process.getActiveResourcesInfo().sort().join() !== resources.sort().join() ||
    JSON.stringify(process.env) !== environment
  );
}
