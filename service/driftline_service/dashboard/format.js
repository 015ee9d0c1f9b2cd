// Numbers and times as people read them.

export const count = (number) => number.toLocaleString("en-US");

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const fixed = (number, digits) =>
  Number.isFinite(number) ? Number(number.toFixed(digits)).toFixed(digits).replace("-", "−") : "–";

export function significant(number, digits = 3) {
  if (!Number.isFinite(number)) return "–";
  return number.toLocaleString("en-US", { maximumSignificantDigits: digits }).replace("-", "−");
}

/** Both to the second digit of the error. */
export function withError(value, error) {
  const digits = Math.max(0, Math.min(8, 1 - Math.floor(Math.log10(error))));
  return `${fixed(value, digits)} ± ${fixed(error, digits)}`;
}

export function bytes(number) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(number * 1.024 || 1) / 10)));
  return `${significant(number / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const duration = (ms) => (ms < 1000 ? `${significant(ms)} ms` : `${significant(ms / 1000)} s`);

/** The date only if it is not today's. */
export function moment(text) {
  const date = new Date(text);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString("en-GB", isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}
