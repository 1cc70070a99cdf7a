// Notices work that is still going on when an asset's function returns. The rows may then be only a part of the table.
//
// Most of what code leaves behind is harmless: an idle connection, or a deadline that was never cleared. So what is
// plainly being waited for fails the attempt at once, and the rest is watched for a moment.

import { subscribe } from "node:diagnostics_channel";
import { syncBuiltinESMExports } from "node:module";
import { Socket } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { member } from "./registry.js";
import { forgetTimers, pendingTimers, purposeOf, type Timer, trackTimers } from "./timers.js";
import { observe } from "./wrap.js";

const WATCH_MS = 1000;
const STEP_MS = 10;
const KEEPS_ALIVE = /Timeout|TCP|UDP|Event|MessagePort|Process/;
const untracked = globalThis.setTimeout;

type Connection = Socket & { server?: unknown; _handle?: { hasRef?(): boolean } };

/** HTTP requests that have had no answer yet. */
const unanswered = new Set<{ destroyed?: boolean }>();
/** For each connection, how much it had read when it last wrote. */
const written = new Map<Connection, number>();
/** The connections that the code made, by TCP or by a socket file. */
const connected = new WeakSet<Connection>();
/** Whether the code has connected to a socket file, which Node lists as it does standard output. */
let hadPipes = false;
let atStart: string[] = [];
let onDrained: ((drained: boolean) => void) | undefined;

export function trackWork(): void {
  trackTimers();
  syncBuiltinESMExports();
  const request = (message: unknown) => (message as { request: object }).request;
  for (const name of ["undici:request:create", "http.client.request.start"]) {
    subscribe(name, (message) => unanswered.add(request(message)));
  }
  for (const name of ["undici:request:headers", "undici:request:error", "http.client.response.finish"]) {
    subscribe(name, (message) => unanswered.delete(request(message)));
  }
  observe(Socket.prototype, ["connect"], ([to], self) => {
    connected.add(self as Connection);
    hadPipes ||= typeof to === "string" || Boolean(member(Array.isArray(to) ? to[0] : to, "path"));
  });
  observe(Socket.prototype, ["_write", "_writev"], (_, self) => {
    const connection = self as Connection;
    if (connection.server || !(connected.has(connection) || connection.remoteAddress)) return;
    if (!written.has(connection)) connection.once("close", () => written.delete(connection));
    written.set(connection, connection.bytesRead);
  });
}

/** What is going on by now is not the function's. */
export function markStart(): void {
  forgetTimers();
  unanswered.clear();
  written.clear();
  atStart = process.getActiveResourcesInfo();
}

export function unfinished(what: string, where?: Error): Error {
  const error = new Error(`the code was still at work when its function returned: ${what} (is an await missing?)`);
  return Object.assign(error, { stack: where?.stack ?? "" });
}

function hasMore(kind: RegExp): boolean {
  const count = (all: string[]) => all.filter((one) => kind.test(one)).length;
  return count(process.getActiveResourcesInfo()) > count(atStart);
}

function openConnections(): Connection[] {
  return [...written.keys()].filter((one) => !one.destroyed && !one.writableEnded && one._handle?.hasRef?.() !== false);
}

/** A loop that top-level code began sets new timers too, but has no more of them at the end than at the start. */
function ownTimers(): Timer[] {
  return hasMore(/Timeout/) ? pendingTimers() : [];
}

/** Throws if something is plainly being waited for. */
function assertNothingAwaited(): void {
  const sleep = ownTimers().find((timer) => purposeOf(timer) === "sleep");
  if (sleep) throw unfinished("it was waiting for a timer", sleep.made);
  if ([...unanswered].some((request) => !request.destroyed)) throw unfinished("a request had no answer yet");
  if (openConnections().some((one) => one.bytesRead === written.get(one))) {
    throw unfinished("a server had yet to answer");
  }
  if (hasMore(/FSReqPromise/)) throw unfinished("a file was being read or written");
}

/** Call when the event loop has drained. False if nothing was waiting for that. */
export function noteDrained(): boolean {
  const waiting = onDrained;
  // Node exits unless it is given something more to do.
  if (waiting) setImmediate(waiting, true);
  return waiting !== undefined;
}

/** Whether Node runs out of things to do within a step. */
async function drains(): Promise<boolean> {
  const drained = await new Promise<boolean>((resolve) => {
    onDrained = resolve;
    untracked(resolve, STEP_MS, false).unref();
  });
  onDrained = undefined;
  return drained;
}

/** Throws if work is going on. `context` is the function's `ctx`, and `check` throws once work has shown itself. */
export async function assertFinished(context: WeakRef<object>, check: () => void): Promise<void> {
  // Node lists no resource for work on its threads, such as unzipping. It shows only by keeping the process alive.
  const isBusy = () =>
    hasMore(/Req|Connect|Process|Immediate|MessagePort/) ||
    !(hadPipes || process.getActiveResourcesInfo().some((kind) => KEEPS_ALIVE.test(kind)));
  const isOpen = () => ownTimers().length > 0 || openConnections().length > 0;
  let isHeld: boolean | undefined;
  await nextTurn();
  for (let waited = 0; ; waited += STEP_MS) {
    check();
    assertNothingAwaited();
    if (await drains()) return check();
    check();
    // A timer or a connection matters only while something that it could call still has the `ctx`.
    if (isOpen()) isHeld ??= await isStillHeld(context);
    if (waited >= WATCH_MS || !(isBusy() || (isHeld && isOpen()))) break;
  }
  check();
  assertNothingAwaited();
  if (isBusy() && !(await drains())) throw unfinished("a file, a connection, a process or a thread was in use");
  const timer = isHeld && ownTimers().find((timer) => purposeOf(timer) !== "deadline");
  if (timer) throw unfinished("a timer was set; clear it, or `unref` it if it does not matter", timer.made);
}

async function isStillHeld(context: WeakRef<object>): Promise<boolean> {
  setFlagsFromString("--expose-gc");
  await nextTurn();
  runInNewContext("gc")();
  return context.deref() !== undefined;
}
