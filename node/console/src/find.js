// The form that asks a question, and the parts of the page that answer it.

import { byId, field, onClick, onSubmit } from "./dom.js";
import { attempt } from "./faults.js";
import { narrowed } from "./filter.js";
import { dateTime } from "./format.js";
import { showHistogram } from "./histogram.js";
import { clearPaths, showPaths } from "./paths.js";
import { columns, showResults } from "./results.js";
import { recall, remember } from "./view.js";

/** @typedef {import("./question.js").Question} Question */

let asking = new AbortController();

/**
 * The form has local times, and the node and links need ones with a zone.
 * @returns {Question}
 */
function readForm() {
  /** @type {(name: string) => string} */
  const value = (name) => field("find", name).value.trim();
  /** @type {(name: string) => string} */
  const time = (name) => value(name) && new Date(value(name)).toISOString();
  return { words: value("words"), xpath: value("xpath"), since: time("since"), until: time("until") };
}

/**
 * @param {"since" | "until"} name
 * @param {number} timeMs Not a number, for none.
 * @returns {void}
 */
function setTime(name, timeMs) {
  field("find", name).value = Number.isNaN(timeMs) ? "" : dateTime(timeMs).replace(" ", "T");
}

/**
 * @param {number} sinceMs
 * @param {number} untilMs
 * @returns {void}
 */
function zoom(sinceMs, untilMs) {
  setTime("since", sinceMs);
  setTime("until", untilMs);
  find();
}

/**
 * @param {string} condition
 * @returns {Promise<void>}
 */
function narrow(condition) {
  return attempt(byId("paths-error"), async () => {
    const input = field("find", "xpath");
    input.value = narrowed(input.value, condition);
    find();
  });
}

/** @returns {void} */
function find() {
  asking.abort();
  asking = new AbortController();
  const { signal } = asking;
  const question = readForm();
  remember({ ...question, find: "1" });
  byId("all-time").hidden = !question.since && !question.until;
  byId("histogram").hidden = true;
  clearPaths();
  const isExploring = recall("explore") !== "";
  byId("paths-panel").hidden = !isExploring;
  byId("explore").ariaPressed = String(isExploring);
  // These wait for the hits, so that a faulty question is complained of once.
  showResults(question, () => {
    if (isExploring) showPaths(question, signal, { narrow, addColumn: (path) => columns.add(path) });
    showHistogram(question, signal, zoom);
  });
}

/** @returns {void} */
export function restoreFind() {
  for (const name of ["words", "xpath"]) field("find", name).value = recall(name);
  setTime("since", Date.parse(recall("since")));
  setTime("until", Date.parse(recall("until")));
  if (recall("find")) find();
}

onSubmit("find", find);
onClick("all-time", () => zoom(Number.NaN, Number.NaN));
onClick("explore", () => {
  remember({ explore: recall("explore") ? "" : "1" });
  find();
});
