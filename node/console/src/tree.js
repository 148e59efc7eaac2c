// A picture of the tree that a document took, from left to right.

import { call, Refusal } from "./api.js";
import { byId, element, field, onSubmit } from "./dom.js";
import { attempt, report } from "./faults.js";
import { shortId } from "./format.js";
import { labelOf, nameOf } from "./names.js";
import { poll } from "./poll.js";
import { ownId } from "./status.js";
import { recall, remember } from "./view.js";

/**
 * @typedef {import("./names.js").Named & { parent: string, state: string }} Hop
 * @typedef {{ id: string, publisher: string, nodes: Hop[] }} Trace
 * @typedef {{ x: number, y: number }} Place
 */

const COLUMN = 150;
const ROW = 26;
const MARGIN = 14;
const ID_DIGITS = 64;

/** The trace that is drawn, as JSON. */
let drawn = "";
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
  let rows = 0;
  let width = 0;

  /** @type {(hop: Omit<Hop, "parent">, x: number) => Place} */
  const place = (hop, x) => {
    const { id, state } = hop;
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
    const name = labelOf({ ...hop, label: hop.label?.slice(0, hop.verified ? 32 : 19) ?? null });
    const label = shape("text", { x: x + 10, y: y + 4 }, name + note);
    groups.push(
      shape("g", { class: state }, shape("title", {}, id), shape("circle", { cx: x, cy: y, r: 6 }), label),
    );
    width = Math.max(width, x + 2 * COLUMN);
    return { x, y };
  };
  place({ id: publisher, label: nameOf(publisher), verified: true, state: "publisher" }, MARGIN);
  return shape(
    "svg",
    { width, height: 2 * MARGIN + ROW * (rows - 1), role: "img", "aria-label": "The tree" },
    ...groups,
  );
}

/** @returns {Promise<void>} */
async function refresh() {
  const id = recall("tree");
  // The root's name comes with the node's id.
  await ownId;
  /** @type {Trace} */
  const trace = await call("GET", ["documents", id, "trace"]).catch((error) => {
    // Asking again would only be refused again.
    if (id === recall("tree")) isSettled = error instanceof Refusal;
    throw error;
  });
  if (id !== recall("tree") || JSON.stringify(trace) === drawn) return;
  drawn = JSON.stringify(trace);
  isSettled = trace.nodes.every((hop) => ["acknowledged", "unknown"].includes(hop.state));
  const done = trace.nodes.filter((hop) => hop.state === "acknowledged").length;
  const progress =
    trace.nodes.length > 0 ? `${done} of ${trace.nodes.length} nodes have acknowledged` : "no node wanted it";
  byId("tree").replaceChildren(
    element("figcaption", "quiet", `${shortId(trace.id)}: ${progress}`),
    draw(trace),
  );
}

export const tree = poll(async () => {
  if (recall("tree") && !isSettled) await report(byId("tree-error"), refresh);
});

/**
 * @param {string} id A document that this node published.
 * @param {boolean} [reveals] Whether to scroll to the tree.
 * @returns {void}
 */
export function showTree(id, reveals = false) {
  remember({ tree: id });
  drawn = "";
  isSettled = false;
  field("trace", "document").value = id;
  byId("tree").replaceChildren();
  if (reveals) byId("trace").scrollIntoView({ block: "center" });
  tree.wake();
}

/**
 * A withdrawn document still has a tree, but only a stored one can be found by the start of its id.
 * @param {string} prefix
 * @returns {Promise<string>}
 */
async function wholeId(prefix) {
  /** @type {{ id: string }} */
  const { id } =
    prefix.length < ID_DIGITS ? await call("GET", ["documents"], { query: { prefix } }) : { id: prefix };
  return id;
}

field("trace", "document").value = recall("tree");
onSubmit("trace", (value) =>
  attempt(byId("tree-error"), async () => showTree(await wholeId(value("document").trim()))),
);
