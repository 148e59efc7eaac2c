// What to call a node.

import { element, setText } from "./dom.js";
import { shortId } from "./format.js";

/** @typedef {{ id: string, label: string | null, verified: boolean }} Named */

/** @type {Map<string, string>} */
const names = new Map();

/**
 * @param {Named} node
 * @returns {string}
 */
export function labelOf({ id, label, verified }) {
  if (label === null) return shortId(id);
  return verified ? label : `${label} (unverified)`;
}

/**
 * @param {string} id
 * @returns {string}
 */
export function nameOf(id) {
  return names.get(id) ?? shortId(id);
}

/**
 * A name that corrects itself when the label becomes known.
 * @param {string} id
 * @returns {HTMLElement}
 */
export function drawName(id) {
  const name = element("span", "node", nameOf(id));
  name.title = id;
  return name;
}

/**
 * @param {Named[]} nodes
 * @returns {void}
 */
export function learnNames(nodes) {
  const news = nodes.filter((node) => names.get(node.id) !== labelOf(node));
  if (news.length === 0) return;
  for (const node of news) names.set(node.id, labelOf(node));
  for (const name of document.querySelectorAll("span.node"))
    setText(name, nameOf(name.getAttribute("title") ?? ""));
}
