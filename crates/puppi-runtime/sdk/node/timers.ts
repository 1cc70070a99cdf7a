// The timers that an attempt's code sets, and which of them something may still be waiting for.

import { createRequire } from "node:module";
import { inspect } from "node:util";
import { promiseHooks } from "node:v8";
import { isObject } from "./registry.js";
import { wrap } from "./wrap.js";

export interface Timer {
  /** Its stack says where it was set. */
  readonly made: Error;
  isPending(): boolean;
  readonly callback?: unknown;
  /** The newest promise when it was set, which is the one that it settles if it was set in an executor. */
  readonly promise: Promise<unknown> | undefined;
  /** It was in a race that is over. */
  lostRace?: boolean;
}

const require = createRequire(import.meta.url);
let timers: Timer[] = [];
/** Those that were set since the code last awaited anything. */
let recent: Timer[] = [];
let newestPromise: Promise<unknown> | undefined;

function add(timer: Timer): void {
  if (timers.push(timer) % 1024 === 0) timers = timers.filter((known) => known.isPending());
  if (recent.push(timer) > 1) return;
  queueMicrotask(() => {
    recent = [];
  });
}

export function trackTimers(): void {
  promiseHooks.onInit((promise) => {
    newestPromise = promise;
  });
  for (const owner of [globalThis, require("node:timers")]) {
    wrap(owner, ["setTimeout", "setInterval"], (call, [callback]) => {
      const timer = call() as NodeJS.Timeout & { _destroyed?: boolean };
      add({
        made: new Error(),
        isPending: () => !timer._destroyed && timer.hasRef(),
        callback,
        promise: newestPromise,
      });
      return timer;
    });
  }
  wrap(require("node:timers/promises"), ["setTimeout"], (call, [, , options]) => {
    const promise = call() as Promise<unknown>;
    if (!isObject(options) || options.ref !== false)
      add({ made: new Error(), isPending: () => isOpen(promise), promise });
    return promise;
  });
  wrap(Promise, ["race", "any"], (call, [entrants]) => {
    const own = timers.filter((timer) => Array.isArray(entrants) && entrants.includes(timer.promise)).concat(recent);
    return (call() as Promise<unknown>).finally(() => {
      for (const timer of own) timer.lostRace = true;
    });
  });
}

export function forgetTimers(): void {
  timers = [];
}

export function pendingTimers(): Timer[] {
  return timers.filter((timer) => timer.isPending());
}

function isOpen(promise: unknown): boolean {
  return /^Promise \{\s*<pending>/.test(inspect(promise, { depth: 0 }));
}

/** A `sleep`, which some code is waiting on; a `deadline` for work that has ended; or a `callback`, which may do anything. */
export function purposeOf({ made, callback, promise, lostRace }: Timer): "sleep" | "deadline" | "callback" {
  if (lostRace) return "deadline";
  const text = String(callback);
  // The frames between this SDK's wrapper and its call of the asset's function.
  const frames = String(made.stack).split(/(?:.*\/puppi-sdk-.*\n)+/)[1] ?? "";
  const callers = frames.split("\n", 3);
  const settlesPromise = callback === undefined || callers.some((line) => line.includes("at new Promise"));
  if (settlesPromise) return isOpen(promise) ? "sleep" : "deadline";
  const called = text.match(/[\w$]+(?=\()/g) ?? [];
  const onlyStops =
    called.length > 0 && called.every((name) => /^(abort|destroy|kill|log|info|warn|error)$/i.test(name));
  return onlyStops ? "deadline" : "callback";
}
