// The assets that the project has declared, and where.

export type Role = "source" | "model" | "destination";

/** A place in compiled code, counted from 1. */
export interface Site {
  readonly url: string;
  readonly line: number;
  readonly column: number;
}

export interface Declaration {
  readonly role: Role;
  readonly options: unknown;
  /** The calls that led to the declaration, innermost first. */
  readonly sites: readonly Site[];
}

export const declarations: Declaration[] = [];

export function declare(role: Role, options: unknown): { readonly key: string } {
  // A loop may declare from one object that it keeps changing.
  const copy = isObject(options) ? { ...options } : options;
  declarations.push({ role, options: copy, sites: callSites() });
  return Object.freeze({ key: String(member(copy, "key")) });
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

/** `value[a][b]...`, or undefined where the path ends early. */
export function member(value: unknown, ...path: string[]): unknown {
  return path.reduce((inner, name) => (isObject(inner) ? inner[name] : undefined), value);
}

/** The key of an asset that was given by its key or by what `source` or `model` returned. */
export function keyOf(asset: unknown): string {
  const key = isObject(asset) ? asset.key : asset;
  if (typeof key !== "string") throw new TypeError(`ctx.input takes an asset's key, not ${String(key)}`);
  return key;
}

export function quoted(table: string): string {
  return `"${table.replaceAll('"', '""')}"`;
}

export function callSites(): Site[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.stackTraceLimit = 200;
    Error.prepareStackTrace = (_, sites) => sites;
    const sites = new Error().stack as unknown as NodeJS.CallSite[];
    return sites.map((site) => ({
      url: site.getFileName() ?? "",
      line: site.getLineNumber() ?? 1,
      column: site.getColumnNumber() ?? 1,
    }));
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}
