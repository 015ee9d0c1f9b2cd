// Starting a job, beside the state of the server and its jobs.

import { h } from "../dom.js";
import { jobList } from "./job-list.js";
import { serverState } from "./server-state.js";
import { simulateCard } from "./simulate.js";
import { uploadCard } from "./upload.js";

export function homePage(chains, live) {
  const open = (job) => (location.hash = `#/jobs/${job.id}`);
  return h(
    "div.home",
    {},
    h("div.column", {}, chains.some(({ name }) => name === "tpc") && simulateCard(open), uploadCard(chains, open)),
    h("div.column", {}, serverState(), jobList(chains, live)),
  );
}
