// Stepping through a frame of many events.

import { button, h, labelled } from "../dom.js";
import { count } from "../format.js";

export function eventChooser({ shown, numbers }, choose) {
  const place = numbers.indexOf(shown);
  const step = (by) => () => choose({ event: numbers.at((place + by) % numbers.length) });
  const onchange = ({ target }) => choose({ event: target.value.trim() });
  return h(
    "div.toolbar",
    {},
    labelled("Event", h("input", { value: shown, inputmode: "numeric", "data-key": "event", onchange })),
    button("← Previous", step(-1)),
    button("Next →", step(1)),
    h("span.muted", {}, `${count(place + 1)} of ${count(numbers.length)}`),
  );
}
