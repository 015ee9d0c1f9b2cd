// The page's two places: home at `#/`, and a job at `#/jobs/ID/TAB`.

import { get } from "./api.js";
import { alertLine, fill } from "./dom.js";
import { homePage } from "./home/home.js";
import { jobPage } from "./job/job.js";
import { LiveJobs } from "./live.js";
import { signIn } from "./login.js";

const main = document.querySelector("main");

async function start() {
  await signIn(main);
  const { chains } = await get("v1/chains");
  const live = new LiveJobs();
  const home = homePage(chains, live); // It is kept, with whatever has been typed into it.
  let shown = null;

  function route() {
    const [, id, tab] = location.hash.match(/^#\/jobs\/(\w+)(?:\/(\w+))?$/) ?? [];
    if (!id || id !== shown?.id) {
      shown?.close();
      shown = id ? jobPage(id, chains, live) : null;
      document.title = "Driftline";
      fill(main, shown?.element ?? home);
      scrollTo(0, 0);
    }
    shown?.showTab(tab);
  }
  addEventListener("hashchange", route);
  route();
}

start().catch((error) => fill(main, alertLine(error.message)));
