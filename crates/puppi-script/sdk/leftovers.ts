// Notices what an attempt leaves running. Such a worker is not used again, so that nothing from one
// attempt can fire during another.

interface Timer {
  readonly _destroyed?: boolean;
}

let timers: Timer[] = [];
let resources: string[] = [];
let environment = "";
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
  timers = [];
  resources = process.getActiveResourcesInfo();
  environment = JSON.stringify(process.env);
}

export function hasLeftovers(): boolean {
  return (
    timers.some((timer) => !timer._destroyed) ||
    process.getActiveResourcesInfo().sort().join() !== resources.sort().join() ||
    JSON.stringify(process.env) !== environment
  );
}
