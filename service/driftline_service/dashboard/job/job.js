// A job's page: its state until it is done, and then its tabs.

import { get, latestOnly } from "../api.js";
import { eventDisplay } from "../display/display.js";
import { alertLine, fill, h, refill } from "../dom.js";
import { bytes, moment } from "../format.js";
import { actionsOf, isOver, nameOf, progressOf, runTimeOf, stateOf } from "../job-parts.js";
import { spectraTab } from "./spectra.js";
import { timelineTab } from "./timeline.js";

const TABS = {
  display: ["Event display", eventDisplay],
  spectra: ["Spectra", spectraTab],
  timeline: ["Timeline", timelineTab],
};

export function jobPage(id, chains, live) {
  const [head, nav, body, fault] = [h("div.job-head"), h("nav.tabs"), h("div"), alertLine()];
  const made = {};
  const open = new AbortController();
  let job, wantedTab;

  function draw() {
    if (!job || open.signal.aborted) return;
    document.title = `${nameOf(job)} · Driftline`;
    const facts = [moment(job.created_at), bytes(job.frame_bytes), job.node, job.device, runTimeOf(job), job.calibration];
    refill(
      head,
      h("a", { href: "#/", "data-key": "back" }, "← Jobs"),
      h("h1", {}, nameOf(job)),
      stateOf(job),
      h("span.muted", {}, facts.filter(Boolean).join(" · ")),
      actionsOf(job, (error) => fill(fault, error.message)),
    );
    if (job.state !== "done") {
      const standing = job.state === "queued" ? "Waiting for a lane…" : "This job was cancelled.";
      return fill(
        body,
        h("div.card.waiting", {}, job.error ? alertLine(job.error.detail) : (progressOf(job, chains) ?? standing)),
      );
    }
    const names = job.chain === "tpc" ? Object.keys(TABS) : ["timeline"];
    const shown = names.includes(wantedTab) ? wantedTab : names[0];
    refill(
      nav,
      names.map((name) =>
        h(
          "a",
          { href: `#/jobs/${id}/${name}`, "aria-current": name === shown && "page", "data-key": name },
          TABS[name][0],
        ),
      ),
    );
    made[shown] ??= TABS[shown][1](`v1/jobs/${id}`, open.signal);
    if (body.firstChild !== made[shown]) fill(body, made[shown]);
  }

  function hear(news) {
    if (job && isOver(job)) return;
    job = news;
    draw();
  }

  const load = latestOnly(
    () => get(`v1/jobs/${id}`),
    hear,
    (error) => fill(fault, error.message, " ", h("a", { href: "#/" }, "See the jobs")),
  );
  live.addEventListener(
    "change",
    ({ detail }) => {
      if (!detail) load();
      else if (detail.id === id && detail.job) hear(detail.job);
      else if (detail.id === id) location.hash = "#/";
    },
    { signal: open.signal },
  );
  load();

  return {
    id,
    element: h("div.job", {}, head, fault, nav, body),
    showTab: (name) => ((wantedTab = name), draw()),
    close: () => open.abort(),
  };
}
