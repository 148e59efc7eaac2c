// Asking for stored documents: by keywords, by XPath, or by both.

import { call, send } from "./api.js";
import { filterOf } from "./filter.js";
import { counted } from "./format.js";
import { labelOf } from "./names.js";

/**
 * @typedef {import("./api.js").Query} Query
 * @typedef {import("./names.js").Named} Named
 * @typedef {{ words: string, xpath: string, since: string, until: string }} Question Any part may be empty.
 * @typedef {{ complete: boolean, lacks?: Named[], left_out?: Named[], unjudged?: number }} Answer
 */

export const EVERYTHING = "/*";

/**
 * @param {Question} question
 * @param {string[]} tail Below the route for its kind.
 * @param {Query} parameters
 * @param {AbortSignal} [signal]
 * @returns {Parameters<typeof send>}
 */
function request({ words, xpath, since, until }, tail, parameters, signal) {
  const query = { since, until, ...parameters };
  if (words) return ["GET", ["search", ...tail], { query: { ...query, q: words, xpath }, signal }];
  return ["POST", ["query", ...tail], { query, body: JSON.stringify(filterOf(xpath || EVERYTHING)), signal }];
}

/**
 * @typedef {{
 *   id: string, publishers: string[], published: string, source: string | null, meta: Record<string, string>,
 *   collection?: string, snippet?: string, selected?: (string | number | boolean | null)[],
 * }} Hit
 */

/**
 * @param {Question} question
 * @param {Query} parameters
 * @param {AbortSignal} signal
 * @returns {Promise<Answer & { hits: Hit[], next?: string }>}
 */
export function askPage(question, parameters, signal) {
  return call(...request(question, [], parameters, signal));
}

/**
 * @param {Question} question
 * @param {AbortSignal} signal
 * @returns {Promise<Answer & { count: number }>}
 */
export function askCount(question, signal) {
  return call(...request(question, ["count"], {}, signal));
}

/**
 * @param {Question} question
 * @param {Query} parameters
 * @returns {Promise<Response>}
 */
export function askCsv(question, parameters) {
  return send(...request(question, [], { ...parameters, csv: "true" }));
}

/**
 * @param {Answer[]} answers The parts of one.
 * @returns {string} What it may lack, or nothing.
 */
export function doubtsOf(answers) {
  /** @type {(key: "lacks" | "left_out") => string} */
  const names = (key) => [...new Set(answers.flatMap((answer) => answer[key] ?? []).map(labelOf))].join(", ");
  const unjudged = Math.max(0, ...answers.map((answer) => answer.unjudged ?? 0));
  const doubts = [
    answers.some((answer) => !answer.complete) && "Incomplete: documents may be missing.",
    names("lacks") && `These did not answer in full: ${names("lacks")}.`,
    unjudged > 0 &&
      `Left out: ${counted(unjudged, "document")} on which an XPath failed or needed too much work.`,
    names("left_out") && `Left out: the documents of ${names("left_out")}, now revoked.`,
  ];
  return doubts.filter(Boolean).join(" ");
}
