// A Date holds only milliseconds. One that came from a table remembers the rest, so that it is stored again as it was.

class Given {
  constructor(target: object) {
    // biome-ignore lint/correctness/noConstructorReturn: a subclass then puts its private fields on the target
    return target;
  }
}

/** Its fields are private, so the Date still prints and compares as any other does. */
class Exact extends Given {
  readonly #millis: number;
  readonly #nanos: string;

  constructor(date: Date, nanos: string) {
    super(date);
    this.#millis = date.getTime();
    this.#nanos = nanos;
  }

  static nanosOf(date: object, millis: number): string {
    return #nanos in date && date.#millis === millis ? date.#nanos : "";
  }
}

/** `nanos` are the six digits after the milliseconds, or none. */
export function moment(millis: number, nanos: string): Date {
  const date = new Date(millis);
  if (nanos !== "") new Exact(date, nanos);
  return date;
}

/** The digits that a Date was made with, unless it has been changed since. */
export const nanosOf = Exact.nanosOf;

export function exactText(date: Date): string {
  const nanos = nanosOf(date, date.getTime()).replace(/000$/, "");
  return Date.prototype.toISOString.call(date).replace("Z", `${nanos}Z`);
}
