const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

/**
 * Parses JSON that holds users' values. A number that JavaScript would spell differently, such as a 64-bit id or
 * `1.0`, is kept as written for `JSON.stringify` to give back. A browser without `JSON.rawJSON` rounds it.
 */
export function parseExactly(text: string): unknown {
  return JSON.parse(text, (_name, value: unknown, context?: { source?: string }) => {
    const source = context?.source;
    return typeof value === "number" && rawJSON && source && source !== String(value) ? rawJSON(source) : value;
  });
}
