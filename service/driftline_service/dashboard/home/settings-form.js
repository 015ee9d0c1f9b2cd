// A form made from a chain's JSON schema. What is left empty is not sent, so the chain's default holds.

import { alertLine, fill, h } from "../dom.js";
import { controlFor } from "./controls.js";

const FILE_OPTIONS = {
  description: 'For a file with other columns or units, such as {"columns": {"x": "fV.fX"}, "length_unit": "mm"}.',
};

export function settingsForm(root) {
  const places = new Map(); // Where the error of each dotted path goes.
  const resolve = ({ $ref, ...own }) => ({ ...root.$defs?.[$ref?.split("/").pop()], ...own });

  function leaf(schema, path, isRequired) {
    const id = `setting-${path.join(".")}`;
    const control = controlFor(schema, resolve, { id, "aria-describedby": `${id}-about ${id}-error` }, isRequired);
    const error = Object.assign(alertLine(), { id: `${id}-error` });
    const element = h(
      "div.field",
      {},
      h("label", { for: id, id: `${id}-label` }, path.at(-1)),
      control.element,
      error,
      h("small", { id: `${id}-about` }, schema.description?.replaceAll("`", "")),
    );
    places.set(path.join("."), { element, error });
    return { ...control, element };
  }

  function group(schema, path, isRequired, ancestors) {
    let unknown = {}; // A loaded file's other keys go to the server, which says what is wrong with them.
    const fields = Object.entries(schema.properties).map(([name, property]) => {
      const [inner, needed] = [resolve(property), schema.required?.includes(name)];
      const isGroup = inner.properties && !ancestors.includes(property.$ref);
      const field = (isGroup ? group : leaf)(inner, [...path, name], needed, [...ancestors, property.$ref]);
      return { name, needed, ...field };
    });
    const elements = (wanted) => fields.filter(wanted).map(({ element }) => element);
    const error = alertLine();
    const hasBoth = fields.some(({ needed }) => needed) && !fields.every(({ needed }) => needed);
    const body =
      !path.length && hasBoth
        ? [
            elements(({ needed }) => needed),
            folded(
              "More settings",
              false,
              elements(({ needed }) => !needed),
            ),
          ]
        : elements(() => true);
    const element = path.length ? folded(path.at(-1), isRequired, [error, body]) : h("div.settings", {}, body, error);
    places.set(path.join("."), { element, error });
    return {
      element,
      get() {
        const given = fields.map(({ name, get }) => [name, get()]).filter(([, value]) => value !== undefined);
        const values = { ...unknown, ...Object.fromEntries(given) };
        return isRequired || Object.keys(values).length ? values : undefined;
      },
      set(values = {}) {
        if (values?.constructor !== Object) throw new Error(`${path.join(".") || "it"} must be an object`);
        unknown = Object.fromEntries(
          Object.entries(values).filter(([name]) => !Object.hasOwn(schema.properties, name)),
        );
        for (const { name, set } of fields) set(values[name]);
      },
    };
  }

  /** Puts a problem beside the nearest field that it names, and says whether there is one. Null clears them all. */
  function showError(problem) {
    for (const { element, error } of places.values()) {
      fill(error);
      element.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
    }
    const parts = problem?.field?.split(".") ?? [];
    const place = parts.map((_, cut) => places.get(parts.slice(0, parts.length - cut).join("."))).find(Boolean);
    if (!place) return false;
    fill(place.error, problem.message);
    for (let fold = place.element; (fold = fold.closest("details")); fold = fold.parentElement) fold.open = true;
    const input = place.element.querySelector("input, select, textarea");
    if (place.element.matches(".field")) input.setAttribute("aria-invalid", true);
    input?.focus();
    return true;
  }

  return { ...group({ ...root, properties: { ...root.properties, file: FILE_OPTIONS } }, [], true, []), showError };
}

const folded = (title, open, body) => h("details", { open }, h("summary", {}, title), h("div.fields", {}, body));
