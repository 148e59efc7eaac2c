// Saving a whole answer as CSV. The node writes it, and sees to it that no cell runs as a formula.

import { bytesOf } from "./api.js";
import { byId, enable, save, setText } from "./dom.js";
import { attempt } from "./faults.js";
import { askCsv } from "./question.js";

/** The most that the node gives at once. */
const PAGE_HITS = 10_000;

/**
 * @param {import("./question.js").Question} question
 * @param {import("./api.js").Query} parameters
 * @returns {Promise<void>}
 */
async function download(question, parameters) {
  const pages = [];
  let isComplete = true;
  /** @type {string | undefined} */
  let after;
  do {
    const reply = await askCsv(question, { ...parameters, limit: String(PAGE_HITS), after });
    pages.push(await bytesOf(reply));
    isComplete &&= reply.headers.get("Netx-Complete") === "true";
    after = reply.headers.get("Netx-Next") ?? undefined;
  } while (after);
  // The name carries the warning to wherever the file goes.
  save(isComplete ? "netx.csv" : "netx-incomplete.csv", pages);
  setText(byId("csv-note"), isComplete ? "" : "The CSV is incomplete: rows may be missing.");
}

/**
 * @param {Parameters<typeof download>} request
 * @returns {Promise<void>}
 */
export function saveCsv(...request) {
  return attempt(byId("csv-error"), () => {
    enable("csv", false);
    return download(...request).finally(() => enable("csv", true));
  });
}
