// Whatever user code prints goes to the engine as log lines, in order with everything else.

import { format, inspect, types } from "node:util";
import type { LogLevel } from "./api.js";
import { send } from "./channel.js";

export const LOG_LEVELS: readonly LogLevel[] = ["debug", "info", "warn", "error"];

const unfinished = new Map<LogLevel, string>();

export function log(level: LogLevel, message: string): void {
  send({ type: "log", level, message });
}

/** Logs what was printed with no line break after it. */
export function flushOutput(): void {
  for (const [level, text] of unfinished) if (text) log(level, text);
  unfinished.clear();
}

export function captureOutput(): void {
  for (const [method, level] of [["log", "info"], ...LOG_LEVELS.map((level) => [level, level] as const)] as const) {
    console[method] = (...values: unknown[]) => log(level, format(...values));
  }
  for (const [stream, level] of [
    [process.stdout, "info"],
    [process.stderr, "warn"],
  ] as const) {
    stream.write = (chunk: string | Uint8Array, ...rest: unknown[]) => {
      const text = (unfinished.get(level) ?? "") + (typeof chunk === "string" ? chunk : Buffer.from(chunk).toString());
      const end = text.lastIndexOf("\n");
      if (end >= 0) log(level, text.slice(0, end));
      unfinished.set(level, text.slice(end + 1));
      const done = rest.at(-1);
      if (typeof done === "function") process.nextTick(done);
      return true;
    };
  }
  process.on("exit", flushOutput);
}

/** An error with its causes, and only the frames that are the user's to read. */
export function describeError(error: unknown, depth = 0): string {
  if (!(error instanceof Error || types.isNativeError(error)))
    return typeof error === "string" ? error : inspect(error);
  const frames = String(error.stack)
    .split("\n")
    .filter((line) => /^\s+at .*:\d+:\d+\)?$/.test(line) && !/[( ]node:|\/puppi-sdk-|<anonymous>:/.test(line));
  const causes =
    error instanceof AggregateError ? error.errors.slice(0, 3) : error.cause === undefined ? [] : [error.cause];
  const because = depth < 4 ? causes.map((cause) => `caused by ${describeError(cause, depth + 1)}`) : [];
  return [
    error.name === "Error" && error.message ? error.message : `${error.name}: ${error.message}`,
    ...frames,
    ...because,
  ].join("\n");
}
