// Frames and bytes a second, from the server's counters. They include the frames of `/v1/run`, which are no jobs.

import { h } from "../dom.js";

const SAMPLES = 60;
const AVERAGED = 5;

export class Throughput {
  #samples = [];

  /** Takes the text of `/metrics`. */
  add(metrics) {
    const total = (name) =>
      [...metrics.matchAll(new RegExp(`^driftline_${name}(?:\\{.*\\})? (\\S+)$`, "gm"))].reduce(
        (sum, [, value]) => sum + +value,
        0,
      );
    const sample = {
      seconds: performance.now() / 1000,
      frames: total("frame_seconds_count"),
      bytes: total("frame_bytes_total"),
    };
    const hasRestarted = sample.frames < this.#samples.at(-1)?.frames;
    this.#samples = [...(hasRestarted ? [] : this.#samples.slice(-SAMPLES)), sample];
  }

  get frames() {
    return this.#samples.at(-1).frames;
  }

  rate(name, index = this.#samples.length - 1) {
    const [before, now] = [this.#samples[Math.max(0, index - AVERAGED)], this.#samples[index]];
    return before === now ? 0 : (now[name] - before[name]) / (now.seconds - before.seconds);
  }

  sparkline(name) {
    const rates = this.#samples.map((_, index) => this.rate(name, index));
    const padded = [...Array(SAMPLES + 1 - rates.length).fill(0), ...rates];
    const highest = Math.max(...rates) || 1;
    const d = "M" + padded.map((rate, index) => `${index} ${1 - rate / highest}`).join("L");
    return h(
      "svg.sparkline",
      { viewBox: `0 0 ${SAMPLES} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
      h("path", { d }),
    );
  }
}
