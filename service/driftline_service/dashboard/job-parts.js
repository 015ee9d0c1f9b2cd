// What the list of jobs and a job's own page both show.

import { call } from "./api.js";
import { button, h, meter } from "./dom.js";
import { duration } from "./format.js";

export const nameOf = (job) => job.label ?? `Job ${job.id.slice(0, 8)}`;

export const isOver = (job) => !["queued", "running"].includes(job.state);

export const stateOf = (job) => h("span.state", { "data-state": job.state }, job.state);

export const runTimeOf = (job) =>
  job.started_at && job.ended_at ? duration(new Date(job.ended_at) - new Date(job.started_at)) : null;

export function progressOf(job, chains) {
  if (job.state !== "running") return null;
  const steps = [
    "upload",
    ...(chains.find(({ name }) => name === job.chain)?.steps ?? []).map(({ name }) => name),
    "output",
  ];
  return h("span.progress", {}, meter((steps.indexOf(job.step) + 1) / (steps.length + 1), "Progress"), job.step);
}

export function actionsOf(job, fail) {
  const path = `v1/jobs/${job.id}`;
  const keyed = (action) => ({ "data-key": `${action}-${job.id}`, "aria-label": `${action} ${nameOf(job)}` });
  const remove = () => confirm(`Delete ${nameOf(job)}, with its result?`) && call("DELETE", path).catch(fail);
  return h(
    "span.actions",
    {},
    job.state === "done" && h("a.button", { href: `${path}/result`, download: true, ...keyed("Download") }, "Download"),
    isOver(job)
      ? button("Delete", remove, keyed("Delete"))
      : button("Cancel", () => call("POST", `${path}/cancel`).catch(fail), keyed("Cancel")),
  );
}
