// The picked track's parameters and hits, or else the tracks to pick from.

import { get, latestOnly } from "../api.js";
import { alertLine, button, h, refill } from "../dom.js";
import { fixed, significant, withError } from "../format.js";

const LISTED = 10;
const HIT_DIGITS = { cluster: 0, sector: 0, row: 0, x: 1, y: 1, z: 1, qtot: 0, charge: 0 };

export function trackPanel(path, onPicked) {
  const element = h("aside.card.track", { tabindex: -1, "aria-label": "Picked track" });
  let [ranked, current] = [[], null];

  function show(...content) {
    const hadFocus = element.contains(document.activeElement);
    refill(element, content);
    if (hadFocus && !element.contains(document.activeElement)) element.focus({ preventScroll: true });
  }

  const load = latestOnly(
    (row) => (row === null ? null : get(`${path}/tracks/${row}`)),
    (picked) => {
      onPicked(picked);
      show(picked ? details(picked) : overview());
    },
    (error) => show(alertLine(error.message), overview()),
  );
  const pick = (row) => load((current = row));

  function step(by) {
    const place = ranked.findIndex(({ row }) => row === current);
    if (ranked.length) pick(ranked.at(place < 0 ? 0 : (place + by) % ranked.length).row);
  }

  const overview = () => [
    h("h2", {}, "Pick a track"),
    h(
      "p.muted",
      {},
      ranked.length
        ? `Click one in any view${ranked[0].pt ? ", or take one of the stiffest drawn" : ""}.`
        : "This view has no tracks.",
    ),
    h(
      "div.ranking",
      {},
      ranked
        .slice(0, LISTED)
        .map(({ row, pt, hits }) =>
          h(
            "button",
            { type: "button", onclick: () => pick(row) },
            h("span", {}, `Track ${row}`),
            h("span.muted", {}, `${hits} hits`),
            pt && h("span.muted", {}, `${fixed(pt, 2)} GeV/c`),
          ),
        ),
    ),
    h(
      "p.hint",
      {},
      "Drag to turn or move, and scroll to zoom. Keys: arrows, + and −, 0 to reset, N and P for the next and previous track.",
    ),
  ];

  const details = ({ row, parameters, flags, hits }) => [
    h(
      "div.spread",
      {},
      h("h2", {}, `Track ${row}`),
      h(
        "span.actions",
        {},
        button("←", () => step(-1), { "aria-label": "Previous track" }),
        button("→", () => step(1), { "aria-label": "Next track" }),
        button("✕", () => pick(null), { "aria-label": "Close" }),
      ),
    ),
    h(
      "dl",
      {},
      facts(parameters).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
    ),
    h(
      "p.flags",
      {},
      flags.map((flag) => h("span", {}, flag.replaceAll("_", " "))),
    ),
    hits.x && hitTable(hits),
  ];

  return {
    element,
    pick,
    list(tracks) {
      ranked = tracks.row
        .map((row, index) => ({ row, pt: tracks.pt[index], hits: tracks.n_hits[index] }))
        .sort((a, b) => b.pt - a.pt || b.hits - a.hits);
      if (!tracks.row.includes(current)) pick(null);
    },
    onKey(event) {
      if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
      ({ n: () => step(1), p: () => step(-1), escape: () => pick(null) })[event.key.toLowerCase()]?.();
    },
  };
}

function facts(track) {
  const sub = (base, index) => [base, h("sub", {}, index)];
  return [
    track.pt && [sub("p", "T"), `${withError(track.pt, track.pt * track.pt_error)} GeV/c`],
    track.pt && ["p", `${significant(track.p, 4)} GeV/c`],
    track.pt && ["Charge", track.charge > 0 ? "+1" : "−1"],
    ["η", fixed(track.eta, 3)],
    ["φ", `${fixed(track.phi, 3)} rad`],
    [sub("DCA", "xy"), `${fixed(track.dca_xy, 2)} cm`],
    [sub("z", "0"), `${fixed(track.z0, 2)} cm`],
    track.t0_sigma && [sub("t", "0"), `${withError(track.t0, track.t0_sigma)} bins`],
    track.dedx && ["dE/dx", `${significant(track.dedx)} per cm`],
    ["χ² / ndf", `${fixed(track.chi2, 1)} / ${track.ndf}`],
    track.vertex >= 0 && ["Vertex", String(track.vertex)],
    ["Hits", String(track.n_hits)],
  ].filter(Boolean);
}

function hitTable(hits) {
  const names = Object.keys(HIT_DIGITS).filter((name) => hits[name]);
  const cell = (name, index) =>
    name === "charge" ? significant(hits[name][index]) : fixed(hits[name][index], HIT_DIGITS[name]);
  return h(
    "div.scrolls",
    { tabindex: 0, role: "group", "aria-label": "Hits" },
    h(
      "table.hits",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          names.map((name) => h("th.number", {}, name)),
        ),
      ),
      h(
        "tbody",
        {},
        hits.x.map((_, index) =>
          h(
            "tr",
            {},
            names.map((name) => h("td.number", {}, cell(name, index))),
          ),
        ),
      ),
    ),
  );
}
