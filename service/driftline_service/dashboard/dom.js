// Building elements. Strings always become text nodes, so nothing that a user wrote can become markup.

const SVG_TAGS = new Set(["svg", "path", "rect"]);

/** `h("a.button", {href, onclick}, "text")`. Attributes and children that are null or false are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (isThere(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isThere));
  return element;
}

/** Like `fill`, but the keyboard's focus moves on to the new element with the same `data-key`. */
export function refill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(element, ...children);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export const button = (text, onclick, attributes = {}) =>
  h("button", { type: "button", "data-key": text, onclick, ...attributes }, text);

export const labelled = (text, control) => h("label.inline", {}, h("span", {}, text), control);

/** `options` are pairs of value and text. */
export const select = (options, attributes = {}) =>
  h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value }, text)),
  );

export function meter(share, label) {
  return h("progress", { max: 1, value: share || 0, "aria-label": label });
}

export const alertLine = (text) => h("p.error", { role: "alert" }, text);

const isThere = (value) => value !== null && value !== undefined && value !== false;
