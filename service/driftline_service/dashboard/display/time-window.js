// Choosing the part of a continuous frame to show, on a histogram of the tracks' t0.

import { button, h, labelled } from "../dom.js";

const CLICK_SHARE = 0.004;
const USUAL_BINS = 70;

export function timeWindow({ start, stop, t0, collisions, profile, profile_edges: [first, last] }, choose) {
  const shareOf = (time) => (time - first) / (last - first);
  const highest = Math.max(1, ...profile);
  const heights = profile.map((tracks, bin) => `V${1 - Math.sqrt(tracks / highest)}H${(bin + 1) / profile.length}`);
  const band = h("rect", { y: 0, height: 1 });
  const strip = h(
    "svg.profile",
    { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": "Tracks by t0" },
    band,
    h("path", { d: `M0 1${heights.join("")}V1Z` }),
  );

  function mark(...times) {
    const [from, to] = times.map(shareOf).sort((a, b) => a - b);
    band.setAttribute("x", from);
    band.setAttribute("width", to - from);
  }

  const half = (stop - start < (last - first) / 2 ? stop - start : USUAL_BINS) / 2;
  const around = (time) => choose({ start: Math.round(time - half), stop: Math.round(time + half) });
  const timeAt = ({ clientX }) => {
    const { left, width } = strip.getBoundingClientRect();
    return Math.round(first + ((clientX - left) / width) * (last - first));
  };
  let anchor = null;
  strip.onpointerdown = (event) => (strip.setPointerCapture(event.pointerId), (anchor = timeAt(event)));
  strip.onpointermove = (event) => anchor === null || mark(anchor, timeAt(event));
  strip.onpointerup = (event) => {
    if (anchor === null) return;
    const [from, to] = [anchor, timeAt(event)].sort((a, b) => a - b);
    anchor = null;
    if (to - from > CLICK_SHARE * (last - first)) choose({ start: from, stop: to });
    else around(collisions.find((time) => Math.abs(time - from) < half) ?? from);
  };
  mark(start, stop);

  const bound = (name, value) =>
    h("input", {
      type: "number",
      step: "any",
      value,
      "data-key": name,
      onchange: ({ target }) => choose({ start, stop, [name]: target.value }),
    });
  const jump = (text, about, time) =>
    button(text, () => around(time), { "aria-label": about, title: about, disabled: time === undefined });
  const middle = (start + stop) / 2;
  return h(
    "div.window",
    {},
    h(
      "div.strip",
      {},
      strip,
      h(
        "small.spread",
        {},
        h("span", {}, String(first)),
        h(
          "span",
          {},
          `Tracks by t0, in time bins. Click or drag. Other clusters are drawn for t0 = ${Math.round(t0)}.`,
        ),
        h("span", {}, String(last)),
      ),
    ),
    h(
      "div.toolbar",
      {},
      jump("←", "Previous collision", collisions.findLast((time) => time < middle - 1) ?? collisions.at(-1)),
      jump("→", "Next collision", collisions.find((time) => time > middle + 1) ?? collisions[0]),
      labelled("From", bound("start", start)),
      labelled("to", bound("stop", stop)),
      button("Whole frame", () => choose({ start: first, stop: last })),
    ),
  );
}
