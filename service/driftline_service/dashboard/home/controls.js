// The control for one setting. Each has `element`, `get` and `set`; undefined stands for a setting left empty.

import { h, select } from "../dom.js";

export function controlFor(schema, resolve, attributes, isRequired) {
  const kinds = (schema.anyOf ?? [schema]).map(resolve).filter(({ type }) => type !== "null");
  const [first] = kinds;
  const usual = schema.default ?? null;
  const placeholder = isRequired ? "required" : usual === null ? null : asText(usual);
  const choices = first?.type === "boolean" ? [true, false] : first?.enum;
  if (choices)
    return choice(choices, isRequired ? "choose…" : `default${usual === null ? "" : `: ${usual}`}`, attributes);
  if (first?.items && resolve(first.items).enum) return ticks(resolve(first.items).enum, attributes);
  const isPlain = ["number", "integer", "string"].includes(first?.type);
  return typed(h(isPlain ? "input" : "textarea", { ...attributes, placeholder, spellcheck: "false" }), first?.type);
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Text that is no JSON is sent as it is, and the server says what is wrong with it. */
function typed(element, type) {
  return {
    element,
    get() {
      const text = element.value.trim();
      try {
        return text === "" ? undefined : type === "string" ? text : JSON.parse(text);
      } catch {
        return text;
      }
    },
    set: (value) => (element.value = value === undefined || value === null ? "" : asText(value)),
  };
}

/** A loaded value that is none of the choices, such as a geometry of one's own, becomes one more. */
function choice(choices, emptyText, attributes) {
  const element = select(
    [["", emptyText], ...choices.map((value) => [JSON.stringify(value), String(value)])],
    attributes,
  );
  return {
    element,
    get: () => (element.value ? JSON.parse(element.value) : undefined),
    set(given) {
      const value = JSON.stringify(given) ?? "";
      element.options[choices.length + 1]?.remove();
      if (value && !choices.includes(given)) element.add(h("option", { value }, "as in the loaded file"));
      element.value = value;
    },
  };
}

function ticks(choices, attributes) {
  let others = [];
  const boxes = choices.map(() => h("input", { type: "checkbox" }));
  return {
    element: h(
      "div.ticks",
      { ...attributes, role: "group", "aria-labelledby": `${attributes.id}-label` },
      choices.map((value, index) => h("label", {}, boxes[index], String(value))),
    ),
    get() {
      const values = [...choices.filter((_, index) => boxes[index].checked), ...others];
      return values.length ? values : undefined;
    },
    set(given) {
      const values = [given ?? []].flat();
      others = values.filter((value) => !choices.includes(value));
      boxes.forEach((box, index) => (box.checked = values.includes(choices[index])));
    },
  };
}
