// Plotly in the page's style. Its script is large, so it is loaded when a plot is first wanted.

import { alertLine, fill, h } from "../dom.js";

let loading;

function loadPlotly() {
  loading ??= new Promise((resolve, reject) => {
    const onerror = () => ((loading = null), reject(new Error("The plotting script did not load.")));
    document.head.append(h("script", { src: "static/plotly.js", onload: resolve, onerror }));
  });
  return loading;
}

/** A tab that shows `draw(await load())`. */
export function plotTab(load, draw) {
  const element = h("div.plots", {}, h("p.muted", {}, "Loading…"));
  Promise.all([load(), loadPlotly()]).then(
    ([data]) => fill(element, draw(data)),
    (error) => fill(element, alertLine(error.message)),
  );
  return element;
}

/** Plotly reads a few tags in its text, so any name from the server goes through this. */
export const plain = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

export const axis = (title, more = {}) => ({
  title: { text: title, standoff: 8 },
  gridcolor: "#1e2635",
  linecolor: "#364156",
  zeroline: false,
  automargin: true,
  ticks: "outside",
  ticklen: 4,
  tickcolor: "#364156",
  exponentformat: "none",
  ...more,
});

/** It is drawn once it has a size, and freed when `closing` aborts. */
export function plot(description, traces, layout, closing) {
  const element = h("div.plot", { role: "img", "aria-label": description });
  const style = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: { family: getComputedStyle(document.body).fontFamily, color: "#a3aec2", size: 12 },
    hoverlabel: { bgcolor: "#1e2635", bordercolor: "#364156", font: { color: "#e6ebf4" } },
  };
  const sizes = new ResizeObserver(() => {
    const [width, height] = [element.clientWidth, element.clientHeight];
    if (!width) return;
    if (element.data) Plotly.relayout(element, { width, height });
    else
      Plotly.newPlot(
        element,
        traces,
        { ...style, ...layout, width, height },
        { displayModeBar: false, showTips: false },
      );
  });
  sizes.observe(element);
  closing.addEventListener("abort", () => (sizes.disconnect(), Plotly.purge(element)));
  return element;
}
