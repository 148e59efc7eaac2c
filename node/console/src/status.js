// Who this node is, its counters, and its sources.

import { call } from "./api.js";
import { byId, element, setText } from "./dom.js";
import { report } from "./faults.js";
import { dateTime, figure, shortId } from "./format.js";
import { notePeers } from "./members.js";
import { labelOf, learnNames } from "./names.js";
import { poll } from "./poll.js";
import { rows } from "./rows.js";

/**
 * @typedef {{ name: string, last_success: string | null, last_error: string | null, last_error_time: string | null }} Source
 * @typedef {import("./names.js").Named & {
 *   connected: import("./members.js").Peer[], refused: string | null, damaged: string[], sources: Source[],
 *   documents_stored: number, documents_received: number, backlog: number, aside: number,
 * }} Status
 */

/** @type {PromiseWithResolvers<string>} */
const identity = Promise.withResolvers();
export const ownId = identity.promise;

/**
 * @param {Source} source
 * @returns {import("./rows.js").Row<Source>}
 */
function sourceRow({ name }) {
  const read = element("span", "quiet");
  const state = element("span", "");
  const fault = element("span", "");
  return {
    node: element("li", "", element("b", "wide", name), read, state, fault),
    update({ last_success, last_error, last_error_time }) {
      const isFailing = new Date(last_error_time ?? 0) > new Date(last_success ?? 0);
      setText(read, last_success ? `read ${dateTime(last_success)}` : "never read");
      setText(state, isFailing ? "failing" : last_success ? "working" : "starting");
      state.className = isFailing ? "error" : "good";
      setText(fault, last_error_time ? `Failed ${dateTime(last_error_time)}: ${last_error}` : "");
      fault.className = isFailing ? "row error" : "row quiet";
    },
  };
}

const showSources = rows(byId("sources"), (source) => source.name, sourceRow);

/** @returns {Promise<void>} */
async function refresh() {
  /** @type {Status} */
  const node = await call("GET", ["status"]);
  identity.resolve(node.id);
  learnNames([node, ...node.connected]);
  notePeers(node.connected);
  document.title = `netx: ${labelOf(node)}`;
  setText(byId("node-label"), node.label === null ? "" : labelOf(node));
  setText(byId("node-id"), shortId(node.id));
  const counters = [
    `Peers ${figure(node.connected.length)}`,
    `stored ${figure(node.documents_stored)}`,
    `received ${figure(node.documents_received)}`,
    `unconfirmed ${figure(node.backlog)}`,
    `dead letters ${figure(node.aside)}`,
  ];
  setText(byId("counters"), counters.join(" · "));
  const ailments = [node.refused, ...node.damaged.map((file) => `Damaged: ${file}`)];
  setText(byId("ailments"), ailments.filter(Boolean).join("\n"));
  showSources(node.sources);
  byId("no-sources").hidden = node.sources.length > 0;
}

export const status = poll(() => report(byId("status-error"), refresh));
