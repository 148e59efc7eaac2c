// An open document: its id, its text, and its exact bytes to save.

import { button, element, save } from "./dom.js";
import { attempt } from "./faults.js";
import { counted } from "./format.js";
import { ownId } from "./status.js";
import { showTree } from "./tree.js";

/**
 * @typedef {{
 *   id: string, source?: string | null, publishers: string[], load: () => Promise<Uint8Array<ArrayBuffer>>,
 * }} Viewed
 */

/** Laying out megabytes stalls the page, so the rest waits until it is asked for. */
const FIRST_CHARACTERS = 100_000;

/**
 * In the encoding that the first bytes or the declaration give.
 * @param {Uint8Array} bytes
 * @returns {string}
 */
function decode(bytes) {
  const head = String.fromCharCode(...bytes.subarray(0, 200));
  const wide = { "\xff\xfe": "utf-16le", "<\0": "utf-16le", "\xfe\xff": "utf-16be", "\0<": "utf-16be" };
  const declared = head.match(/^\s*<\?xml[^>]*encoding\s*=\s*["']([\w-]+)/)?.[1];
  // A declaration that can be read as ASCII is wrong if it says UTF-16.
  const encoding =
    new Map(Object.entries(wide)).get(head.slice(0, 2)) ?? declared?.replace(/^utf-16.*/i, "utf-8");
  try {
    return new TextDecoder(encoding).decode(bytes);
  } catch {
    // The browser does not know that encoding. The markup can still be read, and Save is exact.
    return new TextDecoder().decode(bytes);
  }
}

/**
 * The publisher chose the source's name, and must not choose what kind of file the user gets.
 * @param {Viewed} viewed
 * @returns {string}
 */
function fileName({ id, source }) {
  return source?.match(/[^/\\]+\.xml$/i)?.[0] ?? `${id}.xml`;
}

/**
 * @param {string} text
 * @returns {HTMLElement[]}
 */
function drawText(text) {
  const shown = element("pre", "", text.slice(0, FIRST_CHARACTERS));
  shown.tabIndex = 0;
  if (text.length <= FIRST_CHARACTERS) return [shown];
  const rest = button(`Show the other ${counted(text.length - FIRST_CHARACTERS, "character")}`, () => {
    shown.textContent = text;
    shown.focus();
    rest.remove();
  });
  return [shown, rest];
}

/**
 * @param {Viewed} viewed
 * @returns {HTMLElement}
 */
function drawViewer(viewed) {
  const bar = element("div", "bar", element("code", "wide id", viewed.id));
  const fault = element("p", "error");
  fault.role = "alert";
  const viewer = element("div", "viewer", bar, fault);
  ownId.then(
    (id) => viewed.publishers.includes(id) && bar.append(button("Tree", () => showTree(viewed.id, true))),
  );
  attempt(fault, async () => {
    viewer.ariaBusy = "true";
    const bytes = await viewed.load().finally(() => viewer.removeAttribute("aria-busy"));
    bar.append(
      element("span", "quiet", counted(bytes.length, "byte")),
      button("Save", () => save(fileName(viewed), [bytes])),
    );
    viewer.append(...drawText(decode(bytes)));
  });
  return viewer;
}

/**
 * A button that opens a document and closes it again. Each opening loads it afresh.
 * @param {string} label
 * @param {Viewed} viewed
 * @param {HTMLElement} place Where the document appears.
 * @returns {HTMLButtonElement}
 */
export function opener(label, viewed, place) {
  const toggle = () => {
    const opens = made.ariaExpanded !== "true";
    made.ariaExpanded = String(opens);
    place.replaceChildren(...(opens ? [drawViewer(viewed)] : []));
  };
  const made = button(label, toggle, { className: "opener" });
  made.ariaExpanded = "false";
  return made;
}
