// Queries and searches.

import { call, documentText, filterOf } from "./api.js";
import { attempt, byId, disclosure, element, onSubmit } from "./dom.js";
import { labelOf, nameOf } from "./overlay.js";

/**
 * @typedef {{ id: string, publishers: string[], source: string | null, collection?: string, snippet?: string }} Hit
 * @typedef {{ hits: Hit[], lacks?: import("./overlay.js").Named[], next?: string }} Page
 * @typedef {{ by: string, text: string, after?: string, lacks: Set<string> }} Question
 */

/** @type {Question | undefined} */
let current;

/**
 * @param {Hit} hit
 * @returns {Node}
 */
function drawHit({ id, publishers, source, collection, snippet }) {
  const from = element("span", "quiet", collection ?? publishers.map(nameOf).join(", "));
  const name = disclosure([source ?? id.slice(0, 8)], () => documentText(id));
  return element("li", "", name, from, element("span", "row quiet", snippet ?? ""));
}

/**
 * @param {Question} question
 * @returns {Promise<void>}
 */
async function showPage(question) {
  const query = { limit: "20", ...(question.after ? { after: question.after } : {}) };
  byId("more").hidden = true;
  /** @type {Page} */
  const page = await (question.by === "words"
    ? call("GET", ["search"], { query: { ...query, q: question.text } })
    : call("POST", ["query"], { query, body: JSON.stringify(filterOf(question.text)) }));
  if (question !== current) return;
  question.after = page.next;
  for (const node of page.lacks ?? []) question.lacks.add(labelOf(node) ?? node.id.slice(0, 8));
  byId("hits").append(...page.hits.map(drawHit));
  const lacks = [...question.lacks].join(", ");
  const doubt = lacks && `. Some may be missing, since these did not answer in full: ${lacks}.`;
  byId("found").textContent =
    `${byId("hits").childElementCount}${page.next ? " and more" : ""} found${doubt}`;
  byId("more").hidden = !page.next;
}

onSubmit("find", (field) => {
  const question = { by: field("by"), text: field("text"), lacks: new Set() };
  current = question;
  for (const id of ["hits", "found"]) byId(id).replaceChildren();
  attempt("find-error", () => showPage(question));
});
byId("more").addEventListener("click", () => attempt("find-error", async () => current && showPage(current)));
