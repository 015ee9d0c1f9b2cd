// The table of jobs.

import { alertLine, button, fill, h, refill } from "../dom.js";
import { bytes, moment } from "../format.js";
import { actionsOf, nameOf, progressOf, runTimeOf, stateOf } from "../job-parts.js";

const REDRAW_MS = 100;

export function jobList(chains, live) {
  const [body, footer, fault] = [h("tbody"), h("div.footer"), alertLine()];
  const fail = (error) => fill(fault, error.message);
  const rows = new WeakMap(); // A job that has not changed keeps its row, so a click on it is not lost.
  let isPending = false;

  const row = (job) =>
    h(
      "tr",
      {},
      h(
        "td.name",
        {},
        h("a", { href: `#/jobs/${job.id}`, "data-key": job.id }, nameOf(job)),
        job.error && h("small.error", {}, job.error.detail),
      ),
      h("td.status", {}, progressOf(job, chains) ?? stateOf(job)),
      h("td.number.wide-only", {}, bytes(job.frame_bytes)),
      h("td.number.wide-only", {}, runTimeOf(job)),
      h("td.number.wide-only", {}, moment(job.created_at)),
      h("td.number", {}, actionsOf(job, fail)),
    );

  function draw() {
    isPending = false;
    const wanted = live.newest().map((job) => rows.get(job) ?? rows.set(job, row(job)).get(job));
    const key = body.contains(document.activeElement) && document.activeElement.dataset.key;
    for (const old of [...body.children]) if (!wanted.includes(old)) old.remove();
    wanted.forEach(
      (next, index) => body.children[index] === next || body.insertBefore(next, body.children[index] ?? null),
    );
    if (key) body.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
    refill(
      footer,
      !wanted.length && h("p.muted", {}, "No jobs yet. Simulate a collision, or drop in a file."),
      live.hasOlder && button("Show older", () => live.showOlder().catch(fail)),
    );
  }

  live.addEventListener("change", () => {
    if (!isPending) setTimeout(draw, REDRAW_MS);
    isPending = true;
  });
  const head = h(
    "tr",
    {},
    h("th", {}, "Name"),
    h("th", {}, "State"),
    ["Size", "Run time", "Submitted"].map((title) => h("th.number.wide-only", {}, title)),
    h("th", {}, h("span.unseen", {}, "Actions")),
  );
  return h("section.card", {}, h("h2", {}, "Jobs"), fault, h("table.jobs", {}, h("thead", {}, head), body), footer);
}
