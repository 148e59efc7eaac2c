// The table of hits. The node sorts, so an order covers the whole answer and not only the rows that are shown.

import { Columns } from "./columns.js";
import { saveCsv } from "./csv.js";
import { byId, enable, field, onClick, onSubmit, setText } from "./dom.js";
import { attempt } from "./faults.js";
import { figure } from "./format.js";
import { drawHit } from "./hit-row.js";
import { askCount, askPage, doubtsOf } from "./question.js";

/**
 * @typedef {import("./question.js").Question} Question
 * @typedef {{
 *   question: Question, parameters: import("./api.js").Query, ending: AbortController, shown: number, next?: string,
 *   total?: number, answers: import("./question.js").Answer[], onFound?: () => void,
 * }} Table
 */

const PAGE_HITS = 20;

/** @type {Table | undefined} */
let current;

export const columns = new Columns(() => current && showResults(current.question, current.onFound));

/**
 * @param {Table} table
 * @returns {void}
 */
function describe({ shown, next, total, answers }) {
  const rest = total === undefined ? "and more" : `of ${figure(total)}`;
  setText(byId("found"), next ? `${figure(shown)} ${rest} found` : `${figure(shown)} found`);
  setText(byId("doubts"), doubtsOf(answers));
  byId("more").hidden = !next;
  byId("csv").hidden = shown === 0;
}

/**
 * @param {Table} table
 * @returns {Promise<void>}
 */
async function loadPage(table) {
  const { question, parameters, ending } = table;
  enable("more", false);
  try {
    const page = await askPage(
      question,
      { ...parameters, limit: String(PAGE_HITS), after: table.next },
      ending.signal,
    );
    if (table !== current) return;
    table.shown += page.hits.length;
    columns.inspect(page.hits);
    table.answers.push(page);
    table.next = page.next;
    byId("hits").append(...page.hits.map(drawHit));
    describe(table);
    table.onFound?.();
    table.onFound = undefined;
  } catch (error) {
    if (table !== current) return;
    if (table.answers.length === 0) setText(byId("found"), "");
    throw error;
  } finally {
    if (table === current) enable("more", true);
  }
  if (table.next && table.total === undefined) loadTotal(table);
}

/**
 * @param {Table} table
 * @returns {Promise<void>}
 */
async function loadTotal(table) {
  // Without a total the table still says that there are more, and the next page tries again.
  const counts = await askCount(table.question, table.ending.signal).catch(() => undefined);
  if (!counts || table !== current) return;
  table.total = counts.count;
  table.answers.push(counts);
  describe(table);
}

/**
 * @param {Question} question
 * @param {() => void} [onFound] Runs once the node has answered it.
 * @returns {void}
 */
export function showResults(question, onFound) {
  current?.ending.abort();
  const parameters = columns.show(question);
  /** @type {Table} */
  const table = { question, parameters, ending: new AbortController(), shown: 0, answers: [], onFound };
  current = table;
  for (const hit of byId("hits").querySelectorAll("tbody")) hit.remove();
  describe(table);
  setText(byId("found"), "Looking…");
  for (const id of ["csv-note", "csv-error", "more-error"]) setText(byId(id), "");
  byId("results").hidden = false;
  attempt(byId("find-error"), () => loadPage(table));
}

onClick("more", () => attempt(byId("more-error"), async () => current && loadPage(current)));
onClick("csv", () => current && saveCsv(current.question, current.parameters));
onSubmit("add-column", (value) => {
  columns.add(value("column").trim());
  field("add-column", "column").value = "";
});
