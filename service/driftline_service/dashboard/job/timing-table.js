// A job's timing as a table that sorts by any column.

import { button, h, labelled, meter, refill, select } from "../dom.js";
import { count, fixed } from "../format.js";

export function timingTable({ steps, total_ms }) {
  const operations = steps.flatMap((step) =>
    [...step.kernels, ...step.copies, ...step.host_calls].map((each) => ({ ...each, step: step.name })),
  );
  const share = (ms) => h("span.share", {}, `${fixed((100 * ms) / total_ms, 1)} %`, meter(ms / total_ms, "Share"));
  const times = [
    ["Wall (ms)", "ms", (ms) => fixed(ms, 2)],
    ["CPU (ms)", "cpu_ms", (ms) => fixed(ms, 2)],
    ["Share", "ms", share],
  ];
  // A column is its title, its key, and for a number how to show it.
  const levels = {
    steps: [
      steps,
      [
        ["Step", "name"],
        ...times,
        ["Peak (MiB)", "peak_bytes", (size) => fixed(size / 2 ** 20, 1)],
        ["Device", "device"],
      ],
    ],
    operations: [
      operations,
      [
        ["Name", "name"],
        ...times,
        ["Calls", "calls", count],
        ["Items", "items", count],
        ["GB/s", "gb_per_s", (rate) => fixed(rate, 1)],
        ["Step", "step"],
      ],
    ],
  };
  const table = h("table.timing");
  const level = select(
    [
      ["steps", "steps"],
      ["operations", "kernels and copies"],
    ],
    { onchange: draw },
  );
  let [sortedBy, sign] = ["#", 1];

  function draw() {
    const [unsorted, own] = levels[level.value];
    const columns = [["#", "order", count], ...own];
    const [, key, isNumber] = columns.find(([title]) => title === sortedBy) ?? columns[0];
    const rows = unsorted
      .map((row, index) => ({ ...row, order: index + 1 }))
      .sort((a, b) => sign * (isNumber ? a[key] - b[key] : a[key].localeCompare(b[key])));
    const heading = ([title, , show]) => {
      const sort = () => (
        ([sortedBy, sign] = [title, title === sortedBy ? -sign : show && title !== "#" ? -1 : 1]),
        draw()
      );
      return h(
        show ? "th.number" : "th",
        { "aria-sort": title === sortedBy && (sign > 0 ? "ascending" : "descending") },
        button(title, sort),
      );
    };
    const cells = (row) =>
      columns.map(([, name, show]) => (show ? h("td.number", {}, show(row[name])) : h("td", {}, row[name])));
    refill(
      table,
      h("thead", {}, h("tr", {}, columns.map(heading))),
      h(
        "tbody",
        {},
        rows.map((row) => h("tr", {}, cells(row))),
      ),
    );
  }
  draw();
  return h(
    "section.card",
    {},
    h("div.spread", {}, h("h2", {}, "Where the time went"), labelled("Rows", level)),
    h("div.scrolls", {}, table),
  );
}
