"""How long a job of 3 million clusters takes to show in Chromium, from opening its page with an empty cache."""

import re
import shutil
import statistics
import time

import httpx
from playwright.sync_api import sync_playwright

from driftline.tpc.simulation import simulate
from driftline_service import SyncClient
from driftline_service.client.local import local_server

REPEATS = 5
SETTLING_MS = 4000  # The browser's own start is no part of the page's.
# The views are drawn in the frame after the summary is written, and are on the screen by the next.
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def server_cpu(url):
    metrics = httpx.get(f"{url}/metrics", trust_env=False).text
    return float(re.search(r"^process_cpu_seconds_total (\S+)", metrics, re.M)[1])


def open_once(browser, url, job):
    """Wall time, the server's CPU time and the browser's, and what the page says."""
    session = browser.new_browser_cdp_session()

    def browser_cpu():
        return {each["id"]: each["cpuTime"] for each in session.send("SystemInfo.getProcessInfo")["processInfo"]}

    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.wait_for_timeout(SETTLING_MS)
    server, before, start = server_cpu(url), browser_cpu(), time.perf_counter()
    page.goto(f"{url}/#/jobs/{job}")
    page.wait_for_selector(".summary strong")
    page.evaluate(PAINTED)
    wall = time.perf_counter() - start
    in_browser = sum(seconds - before.get(process, 0) for process, seconds in browser_cpu().items())
    measured = wall, server_cpu(url) - server, in_browser, page.inner_text(".summary")
    page.close()
    return measured


def main():
    frame = simulate("pbpb", time_bins=3000, collisions=5)
    with local_server() as url, SyncClient(url, token="") as client, sync_playwright() as playwright:
        client.result(job := client.submit(frame.frame, frame.settings))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        *figures, summaries = zip(*(open_once(browser, url, job.id) for _ in range(REPEATS)), strict=True)
    print(summaries[0])
    for name, seconds in zip(("wall", "server CPU", "browser CPU"), figures, strict=True):
        print(f"{name:12} first {seconds[0]:.2f} s, median {statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    main()
