// How one hit looks in the table.

import { bytesOf, send } from "./api.js";
import { element } from "./dom.js";
import { dateTime, pairs, shortId } from "./format.js";
import { drawName } from "./names.js";
import { opener } from "./viewer.js";

/**
 * @param {import("./question.js").Hit} hit
 * @returns {HTMLElement} Its row, and one below for the document.
 */
export function drawHit({ id, publishers, published, source, meta, collection, snippet, selected = [] }) {
  const place = element("td", "");
  place.colSpan = 3 + selected.length;
  const load = async () => bytesOf(await send("GET", ["documents", id]));
  // A collection's records go down no tree.
  const title = opener(
    source ?? shortId(id),
    { id, source, publishers: collection ? [] : publishers, load },
    place,
  );
  const tags = pairs(meta).flatMap((pair) => [" ", element("span", "tag", pair)]);
  const from = collection ? [collection] : publishers.flatMap((node) => [", ", drawName(node)]).slice(1);
  const cells = element(
    "tr",
    "",
    element("td", "", title, ...tags, element("div", "quiet", snippet ?? "")),
    element("td", "", ...from),
    element("td", "time", dateTime(published)),
    ...selected.map((cell) => element("td", "", element("div", "cell", String(cell ?? "")))),
  );
  return element("tbody", "", cells, element("tr", "opened", place));
}
