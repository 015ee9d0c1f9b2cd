// A job's steps, kernels and copies on their streams, among those of the frames that ran beside it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, duration } from "../format.js";
import { axis, plain, plot, plotTab } from "./plots.js";
import { timingTable } from "./timing-table.js";

const RECENT_FRAMES = 40;
const MARGIN = 0.3; // Of the job's length, on each side.
const KINDS = {
  step: ["steps", "#55b6f0"],
  kernel: ["kernels", "#5fd6a0"],
  copy: ["copies", "#f4cf5d"],
  host: ["host calls", "#c39bf0"],
};
const NEIGHBOUR = "#4a566e";

export function timelineTab(path, closing) {
  const load = () =>
    Promise.all([get(`${path}/timing`), get(`${path}/trace`), get("v1/trace", { jobs: RECENT_FRAMES })]);
  return plotTab(load, ([timing, own, recent]) => {
    const mine = spansOf(own, timing.submitted);
    const [start, end] = [timing.queue_ms, timing.total_ms];
    const [from, to] = [start - MARGIN * (end - start), end + MARGIN * (end - start)];
    const lately = spansOf(recent, timing.submitted);
    const others = lately.filter((span) => span.job !== mine[0].job && span.start < to && span.start + span.ms > from);
    const neighbours = new Set(others.map(({ job }) => job)).size;
    const streams = [...new Map([...mine, ...others].map((span) => [span.stream, span])).values()]
      .sort(
        (a, b) =>
          a.place.localeCompare(b.place) || Object.keys(KINDS).indexOf(a.kind) - Object.keys(KINDS).indexOf(b.kind),
      )
      .map(({ stream }) => stream);
    const layout = {
      barmode: "overlay",
      bargap: 0.25,
      hovermode: "closest",
      uniformtext: { mode: "hide", minsize: 11 },
      xaxis: axis("time (ms)", { range: neighbours ? [from, to] : [0, end] }),
      yaxis: axis("", {
        categoryarray: streams,
        autorange: "reversed",
        fixedrange: true,
        showgrid: false,
        ticklen: 0,
        ticklabelstandoff: 6,
      }),
    };
    const traces = [bars(others, () => NEIGHBOUR, "#e6ebf4"), bars(mine, ({ kind }) => KINDS[kind][1], "#0b0f17")];
    const chart = plot("Timeline of steps, kernels and copies", traces, layout, closing);
    chart.style.height = `${70 + 38 * streams.length}px`;
    const solitude = lately.some(({ job }) => job === mine[0].job)
      ? "no finished frame ran beside it"
      : "too old to show its neighbours";
    const company = neighbours ? `${counted(neighbours, "other frame")} in grey` : solitude;
    return [
      h(
        "section.card",
        {},
        h("h2", {}, "Streams", h("small", {}, `${duration(timing.total_ms)} on lane ${timing.lane}; ${company}`)),
        chart,
        h(
          "p.hint",
          {},
          "Drag to zoom, and double-click to go back. ",
          h("a", { href: `${path}/trace`, download: "trace.json" }, "Download the trace"),
          " for Perfetto.",
        ),
      ),
      timingTable(timing),
    ];
  });
}

/** From the Trace Event Format, with times in ms after `origin`, which is in Unix seconds. */
function spansOf({ traceEvents }, origin) {
  const engines = new Map(
    traceEvents.filter(({ name }) => name === "process_name").map(({ pid, args }) => [pid, args.name]),
  );
  return traceEvents
    .filter(({ ph }) => ph === "X")
    .map(({ cat, name, ts, dur, pid, args: { job, lane, device } }) => {
      const engine = engines.get(pid);
      const place = `${engine} lane ${lane}${device === engine ? "" : ` (${device})`}`;
      return {
        job,
        name,
        place,
        kind: cat,
        stream: `${plain(place)}${innerWidth < 700 ? "<br>" : ": "}${KINDS[cat][0]}`,
        start: ts / 1e3 - origin * 1e3,
        ms: dur / 1e3,
      };
    });
}

function alternating(spans) {
  const isFaint = {};
  return spans.map(({ stream }) => ((isFaint[stream] = !isFaint[stream]) ? 0.72 : 1));
}

const bars = (spans, colourOf, textColour) => ({
  type: "bar",
  orientation: "h",
  hoverinfo: "text",
  textposition: "inside",
  insidetextanchor: "middle",
  textangle: 0,
  y: spans.map(({ stream }) => stream),
  base: spans.map(({ start }) => start),
  x: spans.map(({ ms }) => ms),
  text: spans.map(({ name }) => plain(name)),
  hovertext: spans.map(({ name, ms, job }) => plain(`${name} · ${duration(ms)} · ${job.slice(0, 12)}`)),
  textfont: { color: textColour, size: 11 },
  // An outline keeps the shortest visible, and every other one is fainter so that neighbours stay apart.
  marker: { color: spans.map(colourOf), opacity: alternating(spans), line: { color: spans.map(colourOf), width: 0.5 } },
});
