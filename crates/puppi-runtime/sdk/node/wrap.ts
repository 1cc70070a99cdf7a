// Watching calls of Node's own functions.

type Method = (...values: unknown[]) => unknown;

/** Has `watch` make each call of these methods, by `call`. A method that this Node lacks is passed over. */
export function wrap(
  owner: unknown,
  names: readonly string[],
  watch: (call: () => unknown, values: unknown[], self: unknown) => unknown,
): void {
  const methods = owner as Record<string, Method | undefined> | undefined;
  for (const name of names) {
    const method = methods?.[name];
    if (typeof method !== "function") continue;
    const apply = (_: Method, self: unknown, values: unknown[]) =>
      watch(() => Reflect.apply(method, self, values), values, self);
    Object.defineProperty(methods, name, { value: new Proxy(method, { apply }), configurable: true, writable: true });
  }
}

/** Has `note` see each call before it is made. */
export function observe(owner: unknown, names: readonly string[], note: (values: unknown[], self: unknown) => void) {
  wrap(owner, names, (call, values, self) => {
    note(values, self);
    return call();
  });
}
