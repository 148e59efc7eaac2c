// The list of subscriptions, a page at a time.

import { call, send } from "./api.js";
import { button, byId, element, enable, field, onClick, onSubmit, setText } from "./dom.js";
import { attempt, report } from "./faults.js";
import { textOf } from "./filter.js";
import { counted, figure, pairs, period } from "./format.js";
import { nameOf } from "./names.js";
import { poll } from "./poll.js";
import { rows } from "./rows.js";
import { edit, FLAGS, onSubscribed } from "./subscribe.js";
import { recall, recallAll, remember } from "./view.js";
import { watch } from "./watched.js";

/**
 * @typedef {{
 *   name: string, filter: import("./filter.js").Filter, from: string[], from_labels: string[], publishers_gone: boolean,
 *   where: Record<string, string>, durable: boolean, distinct: boolean, keep: boolean, current: boolean, public: boolean,
 *   title: string | null, in_force: boolean, matches: number, last_seq: number, acknowledged: number, unhandled: number,
 *   oldest_unhandled: string | null, workers: number, aside: number,
 *   webhook: { origin: string, failure: string | null } | null,
 * }} Subscription
 */

const PAGE_ROWS = 25;
const FILTER_CHARACTERS_MAX = 300;

/** @type {string | undefined} */
let next;

/**
 * @param {Subscription} subscription
 * @returns {string}
 */
function lagOf({ matches, unhandled, oldest_unhandled, workers }) {
  const notes = [
    `${figure(matches)} matched`,
    `${figure(unhandled)} unhandled`,
    oldest_unhandled && `oldest ${period(Date.now() - Date.parse(oldest_unhandled))}`,
    workers > 0 && counted(workers, "worker"),
  ];
  return notes.filter(Boolean).join(", ");
}

/**
 * @param {Subscription} subscription
 * @returns {string}
 */
function troublesOf({ in_force, publishers_gone, aside, webhook }) {
  const troubles = [
    !in_force && "not in force",
    publishers_gone && "its publishers are gone",
    aside > 0 && counted(aside, "dead letter"),
    webhook?.failure && `webhook: ${webhook.failure}`,
  ];
  return troubles.filter(Boolean).join(", ");
}

/**
 * @param {Subscription} subscription
 * @returns {string}
 */
function optionsOf(subscription) {
  const { from, from_labels, where, title, webhook } = subscription;
  const publishers = new Set([...from_labels, ...from.map(nameOf)]);
  const options = [
    publishers.size > 0 && `from ${[...publishers].join(", ")}`,
    ...pairs(where).map((pair) => `where ${pair}`),
    ...FLAGS.filter((flag) => subscription[flag]),
    title && `title ${title}`,
    webhook && `posts to ${webhook.origin}`,
  ];
  return options.filter(Boolean).join(" · ");
}

/**
 * @param {string} name
 * @returns {void}
 */
function remove(name) {
  if (!confirm(`Remove ${name} with its events?`)) return;
  attempt(byId("subscribe-error"), async () => {
    await send("DELETE", ["subscriptions", name]);
    if (recall("watch") === name) watch("");
    subscriptions.wake();
  });
}

/**
 * @param {string} name
 * @returns {void}
 */
function choose(name) {
  watch(name);
  subscriptions.wake();
}

/**
 * @param {Subscription} subscription
 * @returns {import("./rows.js").Row<Subscription>}
 */
function subscriptionRow({ name, durable }) {
  const chooser = button(name, () => choose(name));
  const editor = button("Edit", () => edit(name), { description: `Edit ${name}` });
  editor.hidden = !durable;
  const remover = button("Remove", () => remove(name), { description: `Remove ${name}` });
  const state = element("span", "");
  const lag = element("span", "lag quiet");
  const filter = element("code", "wide");
  const options = element("span", "row quiet");
  // What changes comes after the buttons, or between them, so that none moves from under a pointer.
  const head = element(
    "div",
    "row bar",
    chooser,
    element("span", "wide", state),
    element("span", "bar needs-full", editor, remover),
  );
  return {
    node: element("li", "", head, filter, lag, options),
    update(subscription) {
      const troubles = troublesOf(subscription);
      const text = textOf(subscription.filter);
      chooser.ariaPressed = String(recall("watch") === name);
      setText(state, troubles || "in force");
      state.className = troubles ? "error" : "good";
      setText(lag, lagOf(subscription));
      setText(
        filter,
        text.length > FILTER_CHARACTERS_MAX ? `${text.slice(0, FILTER_CHARACTERS_MAX)}…` : text,
      );
      setText(options, optionsOf(subscription));
    },
  };
}

const show = rows(byId("subscriptions"), (subscription) => subscription.name, subscriptionRow);

/**
 * @param {string[]} pages The name after which each page begins, from the second to the one to show.
 * @returns {void}
 */
function turnTo(pages) {
  remember({ page: pages });
  next = undefined;
  byId("subscriptions").scrollTop = 0;
  subscriptions.wake();
}

/** @returns {Promise<void>} */
async function refresh() {
  const q = recall("named");
  const pages = recallAll("page");
  /** @type {{ subscriptions: Subscription[], total: number, next?: string }} */
  const page = await call("GET", ["subscriptions"], {
    query: { q, after: pages.at(-1), limit: String(PAGE_ROWS) },
  });
  if (q !== recall("named") || pages.at(-1) !== recallAll("page").at(-1)) return;
  const [first] = page.subscriptions;
  if (!first && pages.length > 0) return turnTo(pages.slice(0, -1));
  if (first && !recall("watch")) watch(first.name);
  next = page.next;
  show(page.subscriptions);
  const isPaged = pages.length > 0 || next !== undefined;
  const place = isPaged
    ? `, page ${pages.length + 1} of ${Math.max(pages.length + 1, Math.ceil(page.total / PAGE_ROWS))}`
    : "";
  setText(byId("subscriptions-total"), `${counted(page.total, "subscription")}${q && " found"}${place}`);
  byId("subscriptions-pager").hidden = !isPaged;
  enable("subscriptions-previous", pages.length > 0);
  enable("subscriptions-next", next !== undefined);
}

export const subscriptions = poll(() => report(byId("subscriptions-error"), refresh));

const search = field("subscriptions-search", "named");
search.value = recall("named");
search.addEventListener("input", () => {
  remember({ named: search.value });
  turnTo([]);
});
onSubmit("subscriptions-search", subscriptions.wake);
onClick("subscriptions-previous", () => turnTo(recallAll("page").slice(0, -1)));
onClick("subscriptions-next", () => next && turnTo([...recallAll("page"), next]));
onSubscribed(choose);
