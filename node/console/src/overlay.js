// Who this node is, and its peers.

import { call } from "./api.js";
import { byId, element, fill } from "./dom.js";

/**
 * @typedef {{ id: string, label: string | null }} Named
 * @typedef {Named & { address: string, relay: string | null }} Peer
 * @typedef {Named & {
 *   connected: Peer[], refused: string | null, documents_stored: number, documents_received: number, backlog: number,
 * }} Status
 */

/** @type {Map<string, string | null>} */
const labels = new Map();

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
function drawPeer({ id, label, address, relay }) {
  const way = element("span", "quiet", relay ? `through ${nameOf(relay)}` : address);
  return element("li", "", element("code", "", id.slice(0, 8)), element("span", "wide", label ?? ""), way);
}

/** @returns {Promise<void>} */
export async function refreshOverlay() {
  /** @type {Status} */
  const status = await call("GET", ["status"]);
  for (const { id, label } of [status, ...status.connected]) labels.set(id, label);
  document.title = `netx: ${nameOf(status.id)}`;
  byId("node").replaceChildren(
    element("b", "", status.label ?? ""),
    " ",
    element("code", "quiet", status.id.slice(0, 8)),
  );
  const { connected, documents_stored: stored, documents_received: received, backlog } = status;
  byId("counters").textContent =
    status.refused ??
    `Peers ${connected.length} · stored ${stored} · received ${received} · unconfirmed ${backlog}`;
  fill("peers", connected, drawPeer);
}
