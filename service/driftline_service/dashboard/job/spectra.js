// Histograms of a job's tracks.

import { get } from "../api.js";
import { RAMP } from "../display/colours.js";
import { h } from "../dom.js";
import { count, counted, significant } from "../format.js";
import { axis, plot, plotTab } from "./plots.js";

const FEW_TRACKS = 300;
const MOMENTUM_AXIS = { type: "log", tickvals: [0.03, 0.1, 0.3, 1, 3, 10], tickangle: 0 };

export function spectraTab(path, closing) {
  return plotTab(
    () => get(`${path}/spectra`),
    ({ n_tracks, later_legs, pt, eta, phi, n_hits, dedx }) => {
      function card(kind, title, data, absence, draw) {
        const tally =
          data &&
          counted(n_tracks - data.outside, "track") + (data.outside ? `, and ${count(data.outside)} off scale` : "");
        return h(
          `section.card.${kind}`,
          {},
          h("h2", {}, title, h("small", {}, tally)),
          data ? plot(title, ...draw(data), closing) : h("p.muted", {}, absence),
        );
      }
      const noField = "There are no momenta without a field.";
      return [
        card("half", "Transverse momentum", pt, noField, (data) =>
          histogram(data, axis("p<sub>T</sub> (GeV/c)", MOMENTUM_AXIS), n_tracks > FEW_TRACKS),
        ),
        card("half", "Energy loss against momentum", dedx, pt ? "There are no tracks with charges." : noField, dedxMap),
        card("third", "Pseudorapidity", eta, null, (data) => histogram(data, axis("η"))),
        card("third", "Azimuth", phi, null, (data) => histogram(data, axis("φ (rad)"))),
        card("third", "Hits on a track", n_hits, null, (data) => histogram(data, axis("hits"))),
        later_legs > 0 && h("p.hint", {}, `Left out: ${counted(later_legs, "later leg")} of loopers.`),
      ];
    },
  );
}

function histogram({ edges, counts }, xaxis, isLogarithmic) {
  const most = Math.max(...counts);
  const y = [...counts, counts.at(-1)].map((tracks) => tracks || (isLogarithmic ? 0.1 : 0));
  const text = y
    .map((_, bin) => Math.min(bin, counts.length - 1))
    .map((bin) => `${significant(edges[bin])} to ${significant(edges[bin + 1])}: ${counted(counts[bin], "track")}`);
  const line = { shape: "hv", color: "#55b6f0", width: 1.5 };
  const trace = { x: edges, y, text, hoverinfo: "text", mode: "lines", line, fill: "tozeroy", fillcolor: "#55b6f026" };
  const yaxis = axis(
    "tracks per bin",
    isLogarithmic
      ? { type: "log", dtick: 1, range: [-0.3, Math.log10(1.5 * most || 1)] }
      : { rangemode: "tozero", dtick: most < 6 ? 1 : undefined },
  );
  return [[trace], { xaxis, yaxis, hovermode: "x" }];
}

function dedxMap({ p_edges, dedx_edges, counts }) {
  const most = Math.max(2, ...counts.flat());
  const ticks = [1, 2, 5, 10, 20, 50, 100, 1000, 10000].filter((tick) => tick <= most);
  const trace = {
    type: "heatmap",
    x: p_edges,
    y: dedx_edges,
    z: counts.map((row) => row.map((n) => (n ? Math.log10(n) : null))),
    zmin: 0,
    zmax: Math.log10(most),
    colorscale: RAMP.map((colour, index) => [index / (RAMP.length - 1), colour]),
    colorbar: {
      tickvals: ticks.map(Math.log10),
      ticktext: ticks,
      thickness: 8,
      outlinewidth: 0,
      title: { text: "tracks", side: "right" },
    },
    customdata: counts,
    hoverongaps: false,
    hovertemplate: "p %{x:.3r} GeV/c, dE/dx %{y:.3r}: %{customdata}<extra></extra>",
  };
  const yaxis = axis("dE/dx (charge per cm)", { type: "log", dtick: "D2", minorloglabels: "complete" });
  return [[trace], { xaxis: axis("p (GeV/c)", MOMENTUM_AXIS), yaxis }];
}
