// What the page is looking at. It lives in the URL's fragment, so that a reload or a link shows the same.

import { encode } from "./api.js";

const view = new URLSearchParams(location.hash.slice(1));

/**
 * @param {string} name
 * @returns {string} Empty if it is not set.
 */
export function recall(name) {
  return view.get(name) ?? "";
}

/**
 * @param {string} name
 * @returns {string[]}
 */
export function recallAll(name) {
  return view.getAll(name);
}

/**
 * @param {import("./api.js").Query} changes What is empty is forgotten.
 * @returns {void}
 */
export function remember(changes) {
  for (const name of Object.keys(changes)) view.delete(name);
  for (const [name, value] of encode(changes)) view.append(name, value);
  if (location.hash.slice(1) !== String(view)) history.replaceState(null, "", `#${view}`);
}

// A link that is pasted into this tab differs only in its fragment, which loads nothing by itself.
addEventListener("hashchange", () => location.reload());
