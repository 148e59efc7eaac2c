// Who this node is, and its peers.

import { call } from "./api.js";
import { byId, element, fill } from "./dom.js";

/**
 * @typedef {{ id: string, label: string | null, verified: boolean }} Named
 * @typedef {Named & { address: string, relay: string | null }} Peer
 * @typedef {Named & {
 *   connected: Peer[], refused: string | null, documents_stored: number, documents_received: number, backlog: number,
 * }} Status
 */

/** @type {Map<string, string | null>} */
const labels = new Map();

/** @param {Named} node */
export function labelOf({ label, verified }) {
  return label === null || verified ? label : `${label} (unverified)`;
}

/**
 * @param {string} id
 * @returns {string}
 */
export function nameOf(id) {
  return labels.get(id) ?? id.slice(0, 8);
}

/**
 * @param {Peer} peer
 * @returns {Node}
 */
function drawPeer(peer) {
  const { id, address, relay } = peer;
  const way = element("span", "quiet", relay ? `through ${nameOf(relay)}` : address);
  return element(
    "li",
    "",
    element("code", "", id.slice(0, 8)),
    element("span", "wide", labelOf(peer) ?? ""),
    way,
  );
}

/** @returns {Promise<void>} */
export async function refreshOverlay() {
  /** @type {Status} */
  const status = await call("GET", ["status"]);
  for (const node of [status, ...status.connected]) labels.set(node.id, labelOf(node));
  document.title = `netx: ${nameOf(status.id)}`;
  byId("node").replaceChildren(
    element("b", "", labelOf(status) ?? ""),
    " ",
    element("code", "quiet", status.id.slice(0, 8)),
  );
  const { connected, documents_stored: stored, documents_received: received, backlog } = status;
  byId("counters").textContent =
    status.refused ??
    `Peers ${connected.length} · stored ${stored} · received ${received} · unconfirmed ${backlog}`;
  fill("peers", connected, drawPeer);
}
