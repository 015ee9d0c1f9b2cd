// The queue, throughput, memory and devices, and the state in the page's header.

import { call, get } from "../api.js";
import { fill, h, meter } from "../dom.js";
import { bytes, count, counted, significant } from "../format.js";
import { Throughput } from "./throughput.js";

const POLL_MS = 2000;

export function serverState() {
  const [tiles, deviceList] = [h("div.tiles"), h("ul.devices")];
  const element = h("section.card.server", {}, h("h2", {}, "Server"), tiles, deviceList);
  const throughput = new Throughput();

  function showHealth(state, text) {
    const health = document.getElementById("health");
    health.dataset.state = state;
    if (health.textContent !== text) fill(health, text);
    element.classList.toggle("stale", state === "failed");
  }

  async function poll() {
    const metrics = call("GET", "metrics").then((response) => response.text());
    const [status, { devices }, counters] = await Promise.all([get("v1/status"), get("v1/devices"), metrics]);
    throughput.add(counters);
    fill(tiles, tilesOf(status, throughput));
    fill(deviceList, devices.map(deviceLine));
    if (devices.some(({ ready }) => ready)) showHealth("done", "ready");
    else showHealth("queued", "loading kernels");
  }

  async function keepPolling() {
    await poll().catch((error) => showHealth("failed", error.status === 401 ? "signed out: reload" : "no connection"));
    setTimeout(keepPolling, POLL_MS);
  }
  keepPolling();
  return element;
}

function tilesOf(status, throughput) {
  const tile = (title, value, note, picture) =>
    h("div.tile", {}, h("small", {}, title), h("strong", {}, value), h("small", {}, note), picture);
  const [used, budget] = [status.frame_memory_bytes, status.frame_memory_limit_bytes];
  return [
    tile("Queue", `${count(status.queued_jobs)} waiting`, `${count(status.running_jobs)} running`),
    tile(
      "Throughput",
      `${significant(throughput.rate("frames"), 2)} frames/s`,
      `${bytes(throughput.rate("bytes"))}/s · ${count(throughput.frames)} in all`,
      throughput.sparkline("frames"),
    ),
    tile("Frame memory", bytes(used), `of ${bytes(budget)}`, meter(used / budget, "Frame memory")),
    tile("Disk", bytes(status.disk_free_bytes), "free"),
  ];
}

function deviceLine({
  node,
  device,
  model,
  ready,
  lanes,
  busy_lanes,
  threads,
  memory_bytes,
  total_memory_bytes,
  restarts,
}) {
  const lane = (_, index) => h(index < busy_lanes ? "i.lane.busy" : "i.lane");
  const facts = ready
    ? [
        model,
        counted(threads, "thread"),
        `${bytes(memory_bytes)} in lanes${total_memory_bytes ? ` of ${bytes(total_memory_bytes)}` : ""}`,
      ]
    : ["not ready"];
  return h(
    "li",
    {},
    h("strong.state", { "data-state": ready ? "done" : "queued" }, node ? `${node} · ${device}` : device),
    h("span.muted", {}, [...facts, restarts && counted(restarts, "restart")].filter(Boolean).join(" · ")),
    ready &&
      h("span.lanes", {}, `${busy_lanes} of ${counted(lanes, "lane")} busy`, Array.from({ length: lanes }, lane)),
  );
}
