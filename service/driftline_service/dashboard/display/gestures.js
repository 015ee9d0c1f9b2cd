// Pointer and keys on a pane.

const CLICK_PIXELS = 4;
const KEY_PIXELS = 30;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOMS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

export function attachGestures(canvas, pane, onClick) {
  const pointOf = (event) => [event.offsetX, event.offsetY];
  let last = null;
  let travel = 0;

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    [last, travel] = [pointOf(event), 0];
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!last) return pane.hover(pointOf(event));
    const [right, down] = [event.offsetX - last[0], event.offsetY - last[1]];
    [last, travel] = [pointOf(event), travel + Math.hypot(right, down)];
    if (travel > CLICK_PIXELS) pane.drag(right, down, event.shiftKey);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (last && travel <= CLICK_PIXELS) onClick(pointOf(event));
    last = null;
  });
  canvas.addEventListener("pointercancel", () => (last = null));
  canvas.addEventListener("pointerleave", () => pane.hover(null));
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      pane.zoom(Math.exp(-event.deltaY / (event.deltaMode ? 15 : 500)), pointOf(event));
    },
    { passive: false },
  );
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (ARROWS[event.key]) pane.drag(...ARROWS[event.key].map((sign) => sign * KEY_PIXELS), event.shiftKey);
    else if (ZOOMS[event.key]) pane.zoom(ZOOMS[event.key]);
    else if (event.key === "0") pane.reset();
    else return;
    event.preventDefault();
  });
}
