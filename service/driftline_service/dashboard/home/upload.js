// Submitting the user's own files, each as a job.

import { post } from "../api.js";
import { alertLine, fill, h, labelled, select } from "../dom.js";
import { bytes } from "../format.js";
import { settingsForm } from "./settings-form.js";

const MAX_LABEL = 200;

export function uploadCard(chains, open) {
  let frames = [];
  let settings;
  const [fault, chosen, settingsPlace] = [alertLine(), h("span.chosen"), h("div")];
  const chain = select(
    chains.map(({ name }) => [name, name]),
    { onchange: showSettings },
  );
  const picker = h("input.unseen", { type: "file", multiple: true, onchange: () => take([...picker.files]) });
  const zone = h(
    "label.drop",
    {},
    picker,
    h("strong", {}, "Drop files here, or browse"),
    h("small", {}, ".npz, Parquet, Arrow, ROOT or text. A .json fills in the settings."),
    chosen,
  );
  const submit = h("button.primary", {}, "Reconstruct");

  function showSettings() {
    settings = settingsForm(chains[chain.selectedIndex].settings);
    fill(settingsPlace, settings.element);
  }

  function choose(files) {
    frames = files;
    fill(
      chosen,
      files.map((file) => h("span", {}, `${file.name} · ${bytes(file.size)}`)),
    );
  }

  async function take(files) {
    const isSettings = (file) => /\.json$/i.test(file.name);
    picker.value = "";
    fill(fault);
    if (!files.every(isSettings)) choose(files.filter((file) => !isSettings(file)));
    for (const file of files.filter(isSettings)) {
      try {
        settings.set(JSON.parse(await file.text()));
      } catch (error) {
        fill(fault, `${file.name} holds no settings: ${error.message}`);
      }
    }
  }

  function send(file) {
    const body = new FormData();
    body.set("chain", chain.value);
    body.set("label", file.name.slice(0, MAX_LABEL));
    body.set("settings", JSON.stringify(settings.get()));
    body.set("frame", file);
    return post("v1/jobs", { body });
  }

  async function onsubmit(event) {
    event.preventDefault();
    settings.showError(null);
    fill(fault, !frames.length && "Choose a file first.");
    const isSingle = frames.length === 1;
    submit.disabled = true;
    fill(submit, "Uploading…");
    try {
      while (frames.length) {
        const file = frames[0];
        const job = await send(file);
        choose(frames.filter((other) => other !== file));
        if (isSingle) open(job);
      }
    } catch (error) {
      if (!settings.showError(error)) fill(fault, `${frames[0].name}: ${error.message}`);
    }
    submit.disabled = false;
    fill(submit, "Reconstruct");
  }

  // The whole page takes a drop; the browser would otherwise leave it to show the file.
  addEventListener("dragover", (event) => (event.preventDefault(), zone.classList.add("over")));
  addEventListener("dragleave", () => zone.classList.remove("over"));
  addEventListener("drop", (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    if (!event.dataTransfer.files.length) return;
    location.hash = "#/";
    take([...event.dataTransfer.files]);
  });

  chain.selectedIndex = Math.max(
    0,
    chains.findIndex(({ name }) => name === "tpc"),
  );
  showSettings();
  return h(
    "form.card",
    { onsubmit },
    h("h2", {}, "Reconstruct a file"),
    zone,
    fault,
    chains.length > 1 && labelled("Chain", chain),
    settingsPlace,
    submit,
  );
}
