// How one event looks, among the events or the dead letters.

import { element } from "./dom.js";
import { dateTime, pairs, shortId } from "./format.js";
import { drawName } from "./names.js";
import { opener } from "./viewer.js";

/** @typedef {import("./event-log.js").Event} Event */

/**
 * @param {Event} event
 * @returns {string}
 */
export function titleOf({ type, seq, id = "", source, reason }) {
  const titles = {
    document: source ?? shortId(id),
    withdrawn: "Withdrawal",
    overrun: `The filter could not judge ${shortId(id)}`,
    gap: `Documents may be missing (${reason?.replace("_", " ")})`,
  };
  return `${seq}. ${new Map(Object.entries(titles)).get(type) ?? type}`;
}

/**
 * @param {Event} event
 * @param {() => Promise<Uint8Array<ArrayBuffer>>} load
 * @param {...HTMLElement} notes They go between its heading and the document.
 * @returns {HTMLElement}
 */
export function drawEvent(event, load, ...notes) {
  const { type, seq, id, source, publisher, published, late, meta = {}, expires } = event;
  const place = element("div", "row");
  const publishers = publisher ? [publisher] : [];
  const title =
    type === "document" && id
      ? opener(titleOf(event), { id, source, publishers, load }, place)
      : element("span", "notice", titleOf(event));
  const from = publisher ? [" ", element("span", "quiet", "from ", drawName(publisher))] : [];
  const tags = [
    ...pairs(meta),
    ...(late ? ["late"] : []),
    ...(expires ? [`expires ${dateTime(expires)}`] : []),
  ];
  const row = element(
    "li",
    "",
    element("span", "wide", title, ...from, ...tags.flatMap((tag) => [" ", element("span", "tag", tag)])),
    element("span", "quiet", published ? dateTime(published) : ""),
    ...notes,
    place,
  );
  row.dataset.seq = String(seq);
  return row;
}
