// The tracks' colours, and their key.

import { h } from "../dom.js";
import { significant } from "../format.js";

export const RAMP = ["#5b6cf0", "#38aee0", "#4fd6a0", "#f0dc5a", "#ff8f4f"];
const PT_RANGE = [0.1, 3];
const DEDX_ABOUT_MEDIAN = [0.7, 4];
const SHADES = 64;

const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
const PALETTE = Array.from({ length: SHADES + 1 }, (_, shade) => {
  const place = (shade / SHADES) * (RAMP.length - 1);
  const [low, high] = [RAMP[Math.floor(place)], RAMP[Math.ceil(place)]].map(channels);
  return `rgb(${low.map((value, index) => Math.round(value + (place % 1) * (high[index] - value)))})`;
});

/** Each track's colour on a logarithmic scale of `pt` or `dedx`, the order to draw them in, and the key. */
export function colouring(tracks, by) {
  const values = tracks[by] ?? tracks.pt;
  const known = values.filter((value) => value > 0).sort((a, b) => a - b);
  const [low, high] = by === "pt" ? PT_RANGE : DEDX_ABOUT_MEDIAN.map((factor) => factor * known[known.length >> 1]);
  const shade = (value) => Math.round(SHADES * Math.min(1, Math.max(0, Math.log(value / low) / Math.log(high / low))));
  const bar = h("i");
  bar.style.background = `linear-gradient(to right, ${RAMP})`;
  return {
    colours: values.map((value) => (value > 0 ? PALETTE[shade(value)] : RAMP[1])),
    order: [...values.keys()].sort((a, b) => values[a] - values[b]),
    key: known.length
      ? [`≤ ${significant(low, 2)}`, bar, `≥ ${significant(high, 2)}${by === "pt" ? " GeV/c" : ""}, log`]
      : [],
  };
}
