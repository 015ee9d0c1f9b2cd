"""The dashboard, in a real browser."""

import json
import os
import re
import shutil
from contextlib import asynccontextmanager

import numpy as np
import pytest
from playwright.async_api import async_playwright, expect

from driftline.tpc.simulation import simulate
from tests.integration.harness import PATIENCE_SECONDS, form, npz, serving, toy_form

pytestmark = pytest.mark.browser

TOKEN = "a-token-for-the-dashboard"
MARKUP = "<img src=x onerror=alert(1)><b>"
HAS_COLOUR = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
    .filter((alpha, at, all) => at % 4 == 3 && alpha > 100 && Math.abs(all[at - 1] - all[at - 3]) > 80).length > 300"""


@pytest.fixture(scope="module")
async def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=60_000)
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture(scope="module")
async def server(tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("dashboard")) as server:
        yield server


@asynccontextmanager
async def visit(browser, server, path="/", refusals=(), width=1400):
    """A page that may log no error, except the browser's own line for each of `refusals`, and call no other host."""
    origin, errors, addresses = str(server.http.base_url).rstrip("/"), [], []
    async with await browser.new_context(viewport={"width": width, "height": 900}) as context:
        context.set_default_timeout(1000 * PATIENCE_SECONDS / 10)
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("request", lambda request: addresses.append(request.url))
        page = await context.new_page()
        await page.goto(origin + path)
        yield page
    statuses = [re.sub(r"Failed to load resource.* status of (\d+).*", r"\1", text) for text in errors]
    assert statuses == [*map(str, refusals)]
    assert [address for address in addresses if not address.startswith((f"{origin}/", "data:"))] == []


def file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def page_of(server, simulation):
    await server.ended(job := await server.submit(form(simulation.frame, simulation.settings)))
    return "/#" + job.removeprefix("/v1")


async def test_from_upload_to_a_picked_track(browser, server):
    event = simulate(multiplicity=10)
    async with visit(browser, server, refusals=[422]) as page:
        await page.locator("[type=file]").set_input_files(file(f"{MARKUP}.npz", npz(event.frame)))
        await page.get_by_label("geometry").select_option("alice-run3")
        await button(page, "Reconstruct").click()
        field = page.get_by_label("bz", exact=True)
        await expect(field).to_have_accessible_description(re.compile("detector.bz: is required"))
        await expect(field).to_be_focused()
        await field.fill("0.5")
        await field.press("Enter")
        await expect(page.locator("h1")).to_have_text(f"{MARKUP}.npz")
        await expect(page.locator(".summary")).to_contain_text(f"{len(event.frame['clusters.pad']):,} clusters")

        job = "/v1" + page.url.partition("#")[2]
        shown = (await server.http.get(f"{job}/display")).json()
        stiffest = int(np.argmax(shown["tracks"]["pt"]))
        for canvas in await page.locator(".pane canvas:first-child").all():
            await page.wait_for_function(HAS_COLOUR, arg=await canvas.element_handle())
        box = await page.locator(".view-xy canvas").last.bounding_box()
        scale = min(box["width"] - 54, box["height"] - 56) / (2 * shown["outline"]["outer_radius"])
        x, y = (scale * shown["tracks"][axis][stiffest][8] for axis in "xy")
        await page.mouse.click(box["x"] + box["width"] / 2 + 19 + x, box["y"] + box["height"] / 2 - y)
        await expect(page.locator(".track h2")).to_have_text(f"Track {stiffest}")
        picked = (await server.http.get(f"{job}/tracks/{stiffest}")).json()["parameters"]
        pt, error = map(float, re.search(r"(\S+) ± (\S+)", await page.inner_text(".track dd")).groups())
        assert pt == pytest.approx(picked["pt"], abs=error / 10)
        await expect(page.locator(".hits tbody tr")).to_have_count(picked["n_hits"])
        await page.get_by_label("Colour").select_option("dedx")
        await expect(page.locator(".key")).not_to_contain_text("GeV")

        await page.get_by_role("link", name="Spectra").click()
        await expect(page.locator(".plot .cartesianlayer")).to_have_count(5)
        await page.get_by_role("link", name="Timeline").click()
        await expect(page.locator(".plot")).to_contain_text("cpu lane 0: kernels")
        await button(page, "Wall (ms)").click()
        times = list(map(float, await page.locator(".timing tbody td:nth-child(3)").all_inner_texts()))
        assert len(times) > 5
        assert times == sorted(times, reverse=True)
        await page.get_by_role("link", name="Jobs").click()
        await expect(page.locator(".jobs .name").first).to_have_text(f"{MARKUP}.npz")


async def test_with_a_token_and_the_keyboard_alone(browser, tmp_path):
    async def tab_to(target):
        await target.wait_for()
        for _ in range(40):
            if await target.evaluate("element => element === document.activeElement"):
                return
            await page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {target}")

    async with serving(tmp_path, env=os.environ | {"DRIFTLINE_TOKEN": TOKEN}) as server:
        async with visit(browser, server, refusals=[401]) as page:
            await expect(page.get_by_label("Token")).to_be_focused()
            await page.keyboard.type("wrong\n")
            await expect(page.get_by_role("alert")).to_have_text("That is not the token.")
            await page.keyboard.press("Control+A")
            await page.keyboard.type(f"{TOKEN}\n")
            await tab_to(page.get_by_role("button", name="pp collision"))
            await page.keyboard.press("Enter")
            await tab_to(page.locator(".view-3d canvas").last)
            drawn = page.locator(".view-3d canvas").first
            before = await drawn.evaluate("canvas => canvas.toDataURL()")
            await page.keyboard.press("ArrowLeft")
            turned = "([canvas, before]) => canvas.toDataURL() !== before"
            await page.wait_for_function(turned, arg=[await drawn.element_handle(), before])
            await page.keyboard.press("n")
            await expect(page.locator(".track dl")).to_contain_text("GeV/c")
            await page.keyboard.press("Escape")
            await expect(page.locator(".track h2")).to_have_text("Pick a track")

            await page.reload()
            await tab_to(page.get_by_role("link", name="Download"))
            async with page.expect_download() as download:
                await page.keyboard.press("Enter")
            with np.load(await (await download.value).path()) as result:
                assert "tracks.pt" in result
        async with visit(browser, server, "/docs") as page:
            await expect(page.get_by_text("/v1/simulations")).to_be_visible()


async def test_windows_and_events_on_a_narrow_screen(browser, server):
    frame = simulate(multiplicity=150, time_bins=3000, collisions=2, seed=3)
    async with visit(browser, server, await page_of(server, frame), width=390) as page:
        await expect(page.locator(".summary")).to_contain_text(re.compile(r"^\d+ of [\d,]+ tracks.*Thinned at random"))
        start = await page.get_by_label("From", exact=True).input_value()
        await button(page, "Next collision").click()
        await expect(page.get_by_label("From", exact=True)).not_to_have_value(start)
        await button(page, "Whole frame").click()
        await expect(page.locator(".summary")).to_contain_text(re.compile(r"^[\d,]+ tracks"))
        assert await page.evaluate("document.documentElement.scrollWidth") <= 390

        events = simulate(events=3, table="points", bz=0)
        events.frame["points.event"] = events.frame["points.event"].astype(np.int64) + (1 << 60)
        await page.goto(page.url.partition("/#")[0] + await page_of(server, events))
        await button(page, "Next →").click()
        await expect(page.get_by_label("Event", exact=True)).to_have_value(str((1 << 60) + 1))


async def test_a_dropped_file_is_taken_and_a_node_is_named(browser, toy):
    device = await toy.device() | {"node": MARKUP}
    drop = """() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["x"], "dropped.csv"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    async with visit(browser, toy) as page:
        await page.route("**/v1/devices", lambda route: route.fulfill(json={"devices": [device]}))
        await expect(page.locator(".devices")).to_contain_text(f"{MARKUP} · cpu")
        await page.evaluate(drop)
        await expect(page.locator(".chosen")).to_have_text("dropped.csv · 1 B")


async def test_errors_show_as_text(browser, server):
    async with visit(browser, server, refusals=[422]) as page:
        settings = simulate().settings
        unknown = json.dumps({"detector": settings["detector"] | {MARKUP: 1}}).encode()
        text = f"x,y,z\n90,0,1\n91,0,2\n92,0,{MARKUP}\n".encode()
        await page.locator("[type=file]").set_input_files([file("points.csv", text), file("settings.json", unknown)])
        await expect(page.get_by_label("bz", exact=True)).to_have_value("0.5")
        await button(page, "Reconstruct").click()
        await expect(page.locator("details .error:visible")).to_contain_text(f"{MARKUP}: is not a known setting")
        await page.locator("[type=file]").set_input_files(file("settings.json", json.dumps(settings).encode()))
        await button(page, "Reconstruct").click()
        await expect(page.locator(".waiting")).to_contain_text("<img src=x")
        await page.get_by_role("link", name="Jobs").click()
        await expect(page.locator(".jobs .error").first).to_contain_text("<img src=x")
        await expect(page.locator("main img, main b")).to_have_count(0)


async def test_jobs_are_live_and_overlap_shows(browser, toy, tmp_path):
    async with visit(browser, toy) as page:
        await expect(page.get_by_label("factor")).to_be_visible()
        gates = await toy.hold_lanes(tmp_path)
        try:
            await toy.submit(toy_form())
            waiting, running = page.locator(".jobs tbody tr").first, page.locator(".jobs tbody tr").nth(1)
            await expect(waiting).to_contain_text("queued")
            await expect(running.get_by_role("progressbar")).to_be_visible()
            await expect(page.locator(".server")).to_contain_text(re.compile("1 waiting.*2 of 2 lanes busy"))
            await waiting.get_by_role("button", name="Cancel").click()
            await expect(waiting).to_contain_text("cancelled")
        finally:
            for gate in gates:
                gate.unlink()
        await expect(page.locator(".jobs progress")).to_have_count(0)
        await running.get_by_role("link").first.click()
        await expect(page.locator(".plots")).to_contain_text("in grey")
        for lane in (0, 1):
            await expect(page.locator(".plot")).to_contain_text(f"lane {lane}: steps")
        page.once("dialog", lambda dialog: dialog.accept())
        job = "/v1" + page.url.partition("#")[2]
        await page.get_by_role("button", name="Delete").click()
        await expect(page.locator(".jobs")).to_be_visible()
        assert (await toy.http.get(job)).status_code == 404
