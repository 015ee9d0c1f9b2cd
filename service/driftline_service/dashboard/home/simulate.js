// One press for a simulated frame.

import { post } from "../api.js";
import { alertLine, fill, h } from "../dom.js";

const KINDS = [
  ["Pb-Pb collision", "about 1,200 tracks", { collision: "pbpb", multiplicity: 400 }],
  ["pp collision", "about 20 tracks", { collision: "pp" }],
  ["Time frame", "4 Pb-Pb, continuous", { collision: "pbpb", multiplicity: 300, time_bins: 2000, collisions: 4 }],
];

export function simulateCard(open) {
  const fault = alertLine();
  let isBusy = false;

  function choice([name, about, query]) {
    const detail = h("small", {}, about);
    async function onclick() {
      if (isBusy) return;
      isBusy = true;
      fill(fault);
      fill(detail, "simulating…");
      const seed = Math.floor(Math.random() * 10000);
      await post("v1/simulations", { query: { ...query, seed } }).then(open, (error) => fill(fault, error.message));
      fill(detail, about);
      isBusy = false;
    }
    return h("button.choice", { type: "button", onclick }, name, detail);
  }

  const choices = KINDS.map(choice);
  choices[0].classList.add("primary");
  return h(
    "section.card",
    {},
    h("h2", {}, "Simulate"),
    h("p.muted", {}, "Make a frame in ALICE's TPC, reconstruct it, and see its tracks."),
    h("div.choices", {}, choices),
    fault,
  );
}
