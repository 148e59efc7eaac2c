// A picture of the tree that a document took, from left to right.

import { call } from "./api.js";
import { byId, element, messageOf } from "./dom.js";
import { nameOf } from "./overlay.js";

/**
 * @typedef {{ id: string, parent: string, state: string }} Hop
 * @typedef {{ id: string, publisher: string, nodes: Hop[] }} Trace
 * @typedef {{ x: number, y: number }} Place
 */

const [COLUMN, ROW, MARGIN] = [150, 26, 14];

/** @type {string | undefined} */
let shown;
let isSettled = false;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 * @returns {SVGElement}
 */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * Leaves take a row each, and a parent stands level with the middle of its children.
 * @param {Trace} trace
 * @returns {SVGElement}
 */
function draw({ publisher, nodes }) {
  const children = Map.groupBy(nodes, (hop) => hop.parent);
  /** @type {SVGElement[]} */
  const groups = [];
  let [rows, width] = [0, 0];

  /** @type {(hop: Omit<Hop, "parent">, x: number) => Place} */
  const place = ({ id, state }, x) => {
    const below = children.get(id) ?? [];
    // A publisher that subscribes is a leaf of its own tree.
    children.delete(id);
    const places = below.map((child) => place(child, x + COLUMN));
    const y = places.length > 0 ? (places[0].y + places[places.length - 1].y) / 2 : MARGIN + ROW * rows++;
    for (const [index, to] of places.entries()) {
      const d = `M${x} ${y} h${COLUMN * 0.6} C${to.x - 30} ${y} ${to.x - 30} ${to.y} ${to.x} ${to.y}`;
      groups.unshift(shape("g", { class: below[index].state }, shape("path", { d })));
    }
    const note = ["acknowledged", "publisher"].includes(state) ? "" : ` (${state.replace("_", " ")})`;
    const label = shape("text", { x: x + 10, y: y + 4 }, nameOf(id).slice(0, 20) + note);
    groups.push(
      shape("g", { class: state }, shape("title", {}, id), shape("circle", { cx: x, cy: y, r: 6 }), label),
    );
    width = Math.max(width, x + 1.4 * COLUMN);
    return { x, y };
  };
  place({ id: publisher, state: "publisher" }, MARGIN);
  return shape(
    "svg",
    { width, height: 2 * MARGIN + ROW * (rows - 1), role: "img", "aria-label": "The tree" },
    ...groups,
  );
}

/**
 * @param {string} id A document that this node published.
 * @returns {Promise<void>}
 */
export function showTree(id) {
  [shown, isSettled] = [id, false];
  return refreshTree();
}

/** @returns {Promise<void>} */
export async function refreshTree() {
  if (!shown || isSettled) return;
  try {
    /** @type {Trace} */
    const trace = await call("GET", ["documents", shown, "trace"]);
    if (trace.id !== shown) return;
    const done = trace.nodes.filter((hop) => hop.state === "acknowledged").length;
    isSettled = done === trace.nodes.length;
    const caption = `${trace.id.slice(0, 8)}: ${done} of ${trace.nodes.length} nodes have acknowledged`;
    byId("tree").replaceChildren(element("figcaption", "quiet", caption), draw(trace));
  } catch (error) {
    byId("tree").replaceChildren(element("p", "error", messageOf(error)));
  }
}
