// The event display: it asks the server for a view, and shares it among the panes and the controls.

import { get, latestOnly } from "../api.js";
import { alertLine, fill, h, labelled, refill, select } from "../dom.js";
import { count, counted, significant } from "../format.js";
import { frontCamera, orbitCamera, sideCamera } from "./cameras.js";
import { colouring } from "./colours.js";
import { eventChooser } from "./event-chooser.js";
import { Pane } from "./pane.js";
import { timeWindow } from "./time-window.js";
import { trackPanel } from "./track-panel.js";

const DETAILS = { usual: {}, high: { max_tracks: 10000, max_clusters: 200000 } };
const LAYERS = { tracks: "Tracks", hits: "Their clusters", loose: "Other clusters" };

export function eventDisplay(path) {
  const layers = { tracks: true, hits: true, loose: true };
  let [scene, part] = [null, {}];
  const [fault, key, chooser] = [alertLine(), h("span.key"), h("div.chooser")];
  const summary = h("p.summary", { role: "status" }, "Loading…");
  const panel = trackPanel(path, (picked) => panes.forEach((pane) => pane.highlight(picked)));
  const panes = [
    new Pane("3d", "3D", orbitCamera, panel.pick),
    new Pane("xy", "x–y in cm, from side A", frontCamera, panel.pick),
    new Pane("rz", "z–r in cm", sideCamera, panel.pick),
  ];
  const colourBy = select(
    [
      ["pt", "pT"],
      ["dedx", "dE/dx"],
    ],
    { onchange: draw },
  );
  const minPt = select(
    [0, 0.2, 0.5, 1, 2].map((pt) => [pt, pt ? `≥ ${pt} GeV/c` : "any"]),
    { onchange: () => load() },
  );
  const detail = select(
    Object.keys(DETAILS).map((name) => [name, name]),
    { onchange: () => load() },
  );
  const layerBox = ([name, text]) =>
    h(
      "label.tick",
      {},
      h("input", {
        type: "checkbox",
        checked: true,
        onchange: ({ target }) => ((layers[name] = target.checked), draw()),
      }),
      text,
    );
  const stage = h(
    "div",
    { hidden: true },
    h(
      "div.toolbar",
      {},
      labelled("Colour", colourBy),
      key,
      labelled("pT", minPt),
      labelled("Detail", detail),
      h("span.ticks", {}, Object.entries(LAYERS).map(layerBox)),
    ),
    chooser,
    h(
      "div.stage",
      {},
      panes.map((pane) => pane.element),
      panel.element,
    ),
  );

  function draw() {
    const colours = colouring(scene.tracks, colourBy.value);
    fill(key, colours.key);
    for (const pane of panes) pane.show({ scene, layers, ...colours });
  }

  function show(answer) {
    scene = answer;
    stage.hidden = false;
    stage.removeAttribute("aria-busy");
    colourBy.options[1].disabled = !scene.tracks.dedx;
    minPt.disabled = colourBy.options[0].disabled = scene.bz === 0;
    if (scene.bz === 0) colourBy.value = "dedx";
    colourBy.parentElement.hidden = scene.bz === 0 && !scene.tracks.dedx;
    const choose = (wanted) => load({ ...wanted });
    refill(
      chooser,
      scene.window && timeWindow(scene.window, choose),
      scene.events && eventChooser(scene.events, choose),
    );
    fill(fault);
    fill(
      summary,
      h("strong", {}, describe(scene)),
      scene.notes.map((note) => h("span", {}, note)),
    );
    panel.list(scene.tracks);
    draw();
  }

  const load = latestOnly(
    async (wanted = part) => {
      stage.setAttribute("aria-busy", true);
      const answer = await get(`${path}/display`, { ...wanted, ...DETAILS[detail.value], min_pt: minPt.value });
      part = wanted;
      return answer;
    },
    show,
    (error) => {
      stage.removeAttribute("aria-busy");
      fill(fault, error.message);
      if (!scene) fill(summary);
    },
  );
  load();
  return h("div.display", { onkeydown: panel.onKey }, fault, stage, summary);
}

function describe({ tracks, hits, loose, n_tracks, n_clusters, bz }) {
  const of = (shown, all, noun) => (shown < all ? `${count(shown)} of ${counted(all, noun)}` : counted(all, noun));
  return `${of(tracks.total, n_tracks, "track")} · ${of(hits.total + loose.total, n_clusters, "cluster")} · B = ${significant(bz, 4)} T`;
}
