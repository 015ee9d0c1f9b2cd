// One view of the event. The event is drawn on one canvas and highlights on another, so that hovering costs little.

import { button, h } from "../dom.js";
import { attachGestures } from "./gestures.js";
import { lineOf, paintAxes, paintEvent, paintHighlights } from "./paint.js";

const REACH_PIXELS = 10;
const MAX_ZOOM = 200;

export class Pane {
  #below = h("canvas");
  #above;
  #cameraFor;
  #camera;
  #content;
  #lines = [];
  #zoom = 1;
  #shift = [0, 0]; // Of the middle, in cm.
  #hovered = null;
  #picked = null;
  #drawnSize = "";
  #isStale = false;
  #isPending = false;

  /** `onPick` gets a row of `tracks`, or null. */
  constructor(name, title, cameraFor, onPick) {
    this.#cameraFor = cameraFor;
    this.#above = h("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": `${title}. Arrows move, plus and minus zoom.`,
    });
    const tool = (text, about, act) => button(text, act, { "aria-label": `${about} ${name}`, title: about });
    this.element = h(
      `div.pane.view-${name}`,
      {},
      this.#below,
      this.#above,
      h("span.caption", {}, title),
      h(
        "span.tools",
        {},
        tool("+", "Zoom in", () => this.zoom(1.5)),
        tool("−", "Zoom out", () => this.zoom(1 / 1.5)),
        tool("↺", "Reset", () => this.reset()),
      ),
    );
    attachGestures(this.#above, this, (point) => onPick(this.#content.scene.tracks.row[this.#trackAt(point)] ?? null));
    new ResizeObserver(() => this.#redraw(false)).observe(this.element);
  }

  show(content) {
    this.#camera ??= this.#cameraFor(content.scene.outline);
    [this.#content, this.#hovered] = [content, null];
    this.#redraw();
  }

  highlight(picked) {
    this.#picked = picked;
    this.#redraw(false);
  }

  hover(point) {
    const track = point && this.#trackAt(point);
    if (track === this.#hovered) return;
    this.#hovered = track;
    this.#above.style.cursor = track === null ? "" : "pointer";
    this.#redraw(false);
  }

  /** By so many pixels. A camera that can turn does, unless told to slide. */
  drag(right, down, slide) {
    if (this.#camera.turn && !slide) this.#camera.turn(right / 200, down / 200);
    else this.#shift = [this.#shift[0] + right / this.#frame().scale, this.#shift[1] - down / this.#frame().scale];
    this.#redraw();
  }

  /** What is at `point` stays there. */
  zoom(factor, point) {
    const { scale, middle } = this.#frame();
    const zoom = Math.max(0.5, Math.min(MAX_ZOOM, this.#zoom * factor));
    const [right, down] = middle.map((at, axis) => ((point?.[axis] ?? at) - at) / scale);
    const moved = this.#zoom / zoom - 1;
    [this.#zoom, this.#shift] = [zoom, [this.#shift[0] + right * moved, this.#shift[1] - down * moved]];
    this.#redraw();
  }

  reset() {
    [this.#zoom, this.#shift] = [1, [0, 0]];
    this.#camera.reset?.();
    this.#redraw();
  }

  #frame() {
    const { clientWidth: width, clientHeight: height } = this.element;
    const [left, right, bottom, top] = this.#camera.extent;
    const [indent, foot, head] = this.#camera.axes ? [38, 22, 22] : [0, 0, 0];
    const scale =
      this.#zoom * Math.min((width - indent - 16) / (right - left), (height - foot - head - 12) / (top - bottom));
    const middle = [(width + indent) / 2, (height - foot + head) / 2];
    const origin = [
      middle[0] + (this.#shift[0] - (left + right) / 2) * scale,
      middle[1] - (this.#shift[1] - (bottom + top) / 2) * scale,
    ];
    return { width, height, scale, middle, origin };
  }

  #redraw(isEventStale = true) {
    this.#isStale ||= isEventStale;
    if (!this.#isPending) requestAnimationFrame(() => this.#draw());
    this.#isPending = true;
  }

  #draw() {
    this.#isPending = false;
    if (!this.#content || !this.element.clientWidth) return;
    const { width, height, scale, origin } = this.#frame();
    const toPixels = (x, y, z) => {
      const flat = this.#camera.project(x, y, z);
      return [origin[0] + flat[0] * scale, origin[1] - flat[1] * scale];
    };
    if (this.#isStale || this.#drawnSize !== `${width} ${height}`) {
      const {
        tracks: { x, y, z },
        outline,
      } = this.#content.scene;
      this.#lines = x.map((_, track) => lineOf(toPixels, x[track], y[track], z[track]));
      paintEvent(
        cleared(this.#below, width, height),
        toPixels,
        this.#camera,
        this.#lines,
        this.#content,
        2 * outline.outer_radius * scale,
      );
      [this.#isStale, this.#drawnSize] = [false, `${width} ${height}`];
    }
    const context = cleared(this.#above, width, height);
    paintHighlights(context, toPixels, this.#lines[this.#hovered], this.#picked);
    if (this.#camera.axes) paintAxes(context, this.#camera.axes, origin, scale, width, height);
  }

  #trackAt([x, y]) {
    let [nearest, least] = [null, REACH_PIXELS ** 2];
    if (!this.#content.layers.tracks) return null;
    this.#lines.forEach((line, track) => {
      for (let index = 1; index < line.length; index++) {
        const [fromX, fromY] = line[index - 1];
        const [dx, dy] = [line[index][0] - fromX, line[index][1] - fromY];
        const along = Math.max(0, Math.min(1, ((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy || 1)));
        const squared = (fromX + along * dx - x) ** 2 + (fromY + along * dy - y) ** 2;
        if (squared < least) [nearest, least] = [track, squared];
      }
    });
    return nearest;
  }
}

function cleared(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  return context;
}
