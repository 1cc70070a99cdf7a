/** Any number of changes within a frame cost one drawing. */

let draw = () => {};
let requested = false;

export function drawWith(drawing: () => void): void {
  draw = drawing;
  draw();
}

export function redraw(): void {
  if (requested) return;
  requested = true;
  requestAnimationFrame(() => {
    requested = false;
    draw();
  });
}
