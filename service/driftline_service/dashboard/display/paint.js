// Drawing on a canvas. A line is a list of points in pixels; `toPixels` makes such a point from global x, y and z.

import { speckle } from "./speckle.js";

const CLUSTER_INK = { loose: [123, 135, 158], hits: [184, 198, 224] };
const INK = { guide: "#93a8d0", text: "#8793a9", hit: "#ffb454", picked: "#ffffff", ground: "#080b11" };

export const lineOf = (toPixels, x, y, z) => x.map((_, index) => toPixels(x[index], y[index], z[index]));

function stroke(context, line, colour, width) {
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.beginPath();
  for (const point of line) context.lineTo(point[0], point[1]);
  context.stroke();
}

/** The more there is for each pixel, the fainter it is drawn, so that a crowd still shows its structure. */
export function paintEvent(context, toPixels, camera, lines, { scene, layers, colours, order }, detectorPixels) {
  const opacity = (room, lowest) => Math.max(lowest, Math.min(0.95, Math.sqrt(room * camera.room)));
  const clouds = Object.entries(CLUSTER_INK)
    .filter(([name]) => layers[name])
    .map(([name, ink]) => [scene[name], ink]);
  const drawn = clouds.reduce((sum, [{ x }]) => sum + x.length, 0) * (layers.tracks ? 4 : 1);
  speckle(context, toPixels, clouds, opacity(detectorPixels ** 2 / 10 / drawn, 0.12));
  context.globalAlpha = opacity(detectorPixels / 1.5 / lines.length, 0.18);
  if (layers.tracks)
    for (const track of order) stroke(context, lines[track], colours[track], lines.length < 300 ? 1.5 : 1);
  context.globalAlpha = 0.3;
  for (const guide of camera.guides)
    stroke(
      context,
      guide.map((point) => toPixels(...point)),
      INK.guide,
      1,
    );
  context.globalAlpha = 1;
  context.fillStyle = INK.picked;
  context.textAlign = "center";
  for (const [text, point] of camera.captions ?? []) context.fillText(text, ...toPixels(...point));
}

export function paintHighlights(context, toPixels, hovered, picked) {
  if (picked) {
    const { line, hits } = picked;
    context.globalAlpha = 0.55;
    context.fillStyle = INK.ground;
    context.fillRect(0, 0, context.canvas.width, context.canvas.height);
    context.globalAlpha = 1;
    context.fillStyle = INK.hit;
    for (const [x, y] of lineOf(toPixels, hits.x ?? [], hits.y, hits.z)) context.fillRect(x - 1.75, y - 1.75, 3.5, 3.5);
    stroke(context, lineOf(toPixels, line.x, line.y, line.z), INK.picked, 1.25);
  }
  if (hovered) stroke(context, hovered, INK.picked, 2);
}

/** Ticks along the bottom and the left. `origin` is where 0 lies, and `scale` is in pixels per cm. */
export function paintAxes(context, [, up], origin, scale, width, height) {
  const least = 48 / scale;
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
  const ticks = (from, to) => {
    const first = Math.ceil(from / scale / step);
    return Array.from(
      { length: Math.max(0, Math.floor(to / scale / step) - first + 1) },
      (_, index) => (first + index) * step,
    );
  };
  const text = (value) => String(+value.toFixed(3)).replace("-", "−");
  context.fillStyle = INK.ground;
  context.fillRect(0, height - 22, width, 22);
  context.fillRect(0, 0, 38, height);
  context.fillStyle = INK.text;
  context.textBaseline = "middle";
  context.textAlign = "center";
  for (const value of ticks(44 - origin[0], width - 16 - origin[0])) {
    context.fillRect(origin[0] + value * scale - 0.5, height - 22, 1, 4);
    context.fillText(text(value), origin[0] + value * scale, height - 10);
  }
  context.textAlign = "right";
  for (const value of ticks(origin[1] - height + 26, origin[1] - 26)) {
    if (up === "r" && value < 0) continue;
    context.fillRect(34, origin[1] - value * scale - 0.5, 4, 1);
    context.fillText(text(value), 31, origin[1] - value * scale);
  }
}
