// The paths that occur in the hits, with their values, to click into the filter or the table.

import { call } from "./api.js";
import { button, byId, element, setText } from "./dom.js";
import { attempt } from "./faults.js";
import { amend, filterOf, having } from "./filter.js";
import { counted, figure } from "./format.js";
import { doubtsOf, EVERYTHING } from "./question.js";

/**
 * @typedef {{
 *   path: string, documents: number, values: { value: string, documents: number }[], more: boolean, min?: string,
 *   max?: string,
 * }} Path
 * @typedef {import("./question.js").Answer & { documents: number, sampled: boolean, truncated: boolean, paths: Path[] }} Exploration
 * @typedef {{ narrow: (condition: string) => void, addColumn: (path: string) => void }} Actions
 */

const search = /** @type {HTMLInputElement} */ (byId("paths-search"));

/**
 * @param {Path} summary
 * @param {Actions} actions
 * @returns {HTMLElement}
 */
function drawPath({ path, documents, values, more, min, max }, { narrow, addColumn }) {
  const name = button(path, () => narrow(path), { className: "link code" });
  const row = element(
    "li",
    "",
    element("span", "wide", name, " ", element("span", "quiet", `(${figure(documents)})`)),
  );
  row.dataset.path = path;
  if (values.length === 0) return row;
  const choices = values.map(({ value, documents }) => {
    const choice = button(value, () => narrow(having(path, value)), { className: "value" });
    choice.append(" ", element("span", "quiet", `(${figure(documents)})`));
    return choice;
  });
  const rest = element(
    "span",
    "quiet",
    !more ? "" : min === undefined ? "and others" : `from ${min} to ${max}`,
  );
  row.append(
    button("Column", () => addColumn(path), { description: `Column for ${path}` }),
    element("div", "row bar", ...choices, rest),
  );
  return row;
}

/** @returns {void} */
function applySearch() {
  const wanted = search.value.toLowerCase();
  for (const row of byId("paths").querySelectorAll("li"))
    row.hidden = !row.dataset.path?.toLowerCase().includes(wanted);
}

/**
 * @param {import("./question.js").Question} question
 * @param {AbortSignal} signal
 * @param {Actions} actions
 * @returns {Promise<void>}
 */
export function showPaths({ words, xpath, since, until }, signal, actions) {
  const explore = async () => {
    const filter = filterOf(xpath || EVERYTHING);
    /** @type {(own?: string) => string} */
    const allWords = (own) => (own ? `(${own}) (${words})` : words);
    const body = JSON.stringify(
      words ? amend(filter, (it) => ({ ...it, words: allWords(it.words) })) : filter,
    );
    /** @type {Exploration} */
    const found = await call("POST", ["explore"], { query: { since, until }, body, signal });
    const basis = `${found.sampled ? "a sample of " : ""}${counted(found.documents, "document")}`;
    const cut = found.truncated ? " Some paths or values are left out." : "";
    setText(byId("paths-basis"), `${counted(found.paths.length, "path")} in ${basis}.${cut}`);
    setText(byId("paths-doubts"), doubtsOf([found]));
    byId("paths").replaceChildren(...found.paths.map((path) => drawPath(path, actions)));
    applySearch();
  };
  setText(byId("paths-basis"), "Exploring…");
  return attempt(byId("paths-error"), explore, signal);
}

/** @returns {void} */
export function clearPaths() {
  for (const id of ["paths", "paths-basis", "paths-doubts", "paths-error"]) setText(byId(id), "");
}

search.addEventListener("input", applySearch);
