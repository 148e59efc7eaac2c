// The overlay's members, with their rights.

import { call } from "./api.js";
import { byId, element, setText } from "./dom.js";
import { report } from "./faults.js";
import { textOf } from "./filter.js";
import { shortId } from "./format.js";
import { labelOf, learnNames, nameOf } from "./names.js";
import { poll } from "./poll.js";
import { rows } from "./rows.js";

/**
 * @typedef {import("./filter.js").Filter} Filter
 * @typedef {import("./names.js").Named & { address: string, relay: string | null }} Peer
 * @typedef {import("./names.js").Named & {
 *   state: string, invited_by: string | null, outbound_only: boolean, may: string[], publishes: Filter[], reads: Filter[],
 * }} Member
 */

/** The node asks its peers before it answers, so the page asks seldom, and at once when the peers change. */
const PAUSE_MS = 10_000;

/** @type {Peer[]} */
let peers = [];

/**
 * @param {Member} member
 * @returns {string}
 */
function wayTo({ id, invited_by, outbound_only }) {
  const peer = peers.find((peer) => peer.id === id);
  const notes = [
    peer?.relay ? `through ${nameOf(peer.relay)}` : peer?.address,
    outbound_only && "outbound only",
    invited_by && `invited by ${nameOf(invited_by)}`,
  ];
  return notes.filter(Boolean).join(", ");
}

/**
 * @param {Member} member
 * @returns {import("./rows.js").Row<Member>}
 */
function memberRow({ id }) {
  const key = element("code", "quiet", shortId(id));
  key.title = id;
  const name = element("b", "");
  const state = element("td", "");
  const rights = element("div", "");
  const limits = element("code", "");
  const way = element("td", "quiet");
  return {
    node: element("tr", "", element("td", "", name, " ", key), state, element("td", "", rights, limits), way),
    update(member) {
      setText(name, member.label === null ? "" : labelOf(member));
      setText(state, member.state);
      state.className = { up: "good", down: "error" }[member.state] ?? "quiet";
      setText(rights, member.may.join(", ") || "none");
      const filters = [
        ...member.reads.map((filter) => `reads only ${textOf(filter)}`),
        ...member.publishes.map((filter) => `publishes only ${textOf(filter)}`),
      ];
      setText(limits, filters.join("\n"));
      setText(way, wayTo(member));
    },
  };
}

const show = rows(byId("members"), (member) => member.id, memberRow);

/** @returns {Promise<Member[]>} */
export async function listMembers() {
  /** @type {{ members: Member[] }} */
  const { members } = await call("GET", ["members"]);
  learnNames(members);
  return members;
}

/** @returns {Promise<void>} */
async function refresh() {
  const all = await listMembers();
  show(all.sort((a, b) => labelOf(a).localeCompare(labelOf(b)) || a.id.localeCompare(b.id)));
}

export const members = poll(() => report(byId("members-error"), refresh), PAUSE_MS);

/**
 * @param {Peer[]} connected
 * @returns {void}
 */
export function notePeers(connected) {
  if (JSON.stringify(connected) !== JSON.stringify(peers)) members.wake();
  peers = connected;
}
