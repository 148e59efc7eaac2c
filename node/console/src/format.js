// Numbers and times, for people.

/**
 * @param {number} value
 * @returns {string}
 */
export function figure(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string}
 */
export function counted(count, noun) {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * As `2026-01-31 12:00:00`, in the browser's zone.
 * @param {string | number} time
 * @returns {string}
 */
export function dateTime(time) {
  const date = new Date(time);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

/** @type {[string, number][]} */
const UNITS_MS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
];

/**
 * In whole units of the largest kind that fits.
 * @param {number} lengthMs
 * @returns {string}
 */
export function period(lengthMs) {
  const [unit, unitMs] = UNITS_MS.find(([, unitMs]) => lengthMs >= unitMs) ?? ["s", 1000];
  return `${Math.max(0, Math.floor(lengthMs / unitMs))} ${unit}`;
}

/**
 * @param {string} id
 * @returns {string}
 */
export function shortId(id) {
  return id.slice(0, 8);
}

/**
 * @param {Record<string, string>} labels
 * @returns {string[]}
 */
export function pairs(labels) {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}
