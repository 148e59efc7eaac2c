// The subscriptions, and one's live events. The console only watches, and acknowledges nothing.

import { call, filterOf, lines, send } from "./api.js";
import { attempt, button, byId, disclosure, element, fill, onSubmit } from "./dom.js";
import { nameOf } from "./overlay.js";

/**
 * @typedef {{
 *   name: string, filter: { xpath?: string }, in_force: boolean, matches: number, last_seq: number,
 *   acknowledged: number, aside: number, webhook: { failure: string | null } | null,
 * }} Subscription
 * @typedef {{
 *   type: string, seq?: number, id?: string, publisher?: string | null, published?: string, source?: string | null,
 *   late?: boolean, reason?: string, xml?: string,
 * }} Event
 */

const SUBSCRIPTIONS_SHOWN = 100;
const EVENTS_SHOWN = 50;

/** @type {{ name: string, ending: AbortController } | undefined} */
let watched;

/**
 * @param {Event} event
 * @returns {Node}
 */
function drawEvent({ type, seq, id, publisher, published, source, late, reason, xml }) {
  const from = publisher ? ` from ${nameOf(publisher)}` : "";
  const about = `${seq}. ${source ?? id?.slice(0, 8) ?? reason}${from}${late ? ", late" : ""}`;
  if (xml === undefined)
    return element("li", "", element("span", "wide", about), element("span", "error", type));
  const time = element("span", "quiet", new Date(published ?? "").toLocaleTimeString());
  return element(
    "li",
    "",
    disclosure([about], async () => xml),
    time,
  );
}

/**
 * @param {Subscription} subscription
 * @returns {Promise<void>}
 */
async function watch({ name, last_seq }) {
  watched?.ending.abort();
  const [ending, list] = [new AbortController(), byId("events")];
  watched = { name, ending };
  byId("watched").textContent = `Events of ${name}`;
  list.replaceChildren();
  const query = { after: String(Math.max(0, last_seq - EVENTS_SHOWN)) };
  try {
    for await (const line of lines(
      await send("GET", ["subscriptions", name, "events"], { query, signal: ending.signal }),
    )) {
      /** @type {Event} */
      const event = JSON.parse(line);
      if (event.seq) list.prepend(drawEvent(event));
      list.children[EVENTS_SHOWN]?.remove();
    }
  } catch {
    // The next refresh says what is wrong with the node, or watches again.
  }
  if (!ending.signal.aborted) ending.abort();
}

/**
 * @param {Subscription & { isWatched: boolean }} subscription
 * @returns {Node}
 */
function drawSubscription(subscription) {
  const { name, filter, in_force, matches, last_seq, acknowledged, aside, webhook } = subscription;
  const choose = button(name, () => watch(subscription));
  choose.ariaPressed = String(subscription.isWatched);
  const remove = button("Remove", () => {
    if (confirm(`Remove ${name} with its events?`))
      attempt("subscribe-error", () => send("DELETE", ["subscriptions", name]));
  });
  const troubles = [!in_force && "not in force", aside > 0 && `${aside} set aside`, webhook?.failure].filter(
    Boolean,
  );
  const text = Object.keys(filter).length === 1 && filter.xpath ? filter.xpath : JSON.stringify(filter);
  return element(
    "li",
    "",
    choose,
    element("span", "wide quiet", `${matches} matched, ${last_seq - acknowledged} unhandled`),
    troubles.length > 0 ? element("span", "error", troubles.join(", ")) : element("span", "good", "in force"),
    remove,
    element("code", "row", text.slice(0, 300)),
  );
}

/** @returns {Promise<void>} */
export async function refreshSubscriptions() {
  /** @type {{ subscriptions: Subscription[] }} */
  const { subscriptions } = await call("GET", ["subscriptions"]);
  const chosen = subscriptions.find(({ name }) => name === watched?.name) ?? subscriptions[0];
  if (chosen && (chosen.name !== watched?.name || watched.ending.signal.aborted)) watch(chosen);
  const shown = subscriptions.slice(0, SUBSCRIPTIONS_SHOWN).map(({ name, ...rest }) => {
    return { ...rest, name, publishers: [], isWatched: name === watched?.name };
  });
  fill("subscriptions", shown, drawSubscription);
}

onSubmit("subscribe", (field) =>
  attempt("subscribe-error", async () => {
    const body = JSON.stringify({ ...filterOf(field("xpath")), replace: false });
    watch(await call("PUT", ["subscriptions", field("name")], { body }));
    await refreshSubscriptions();
  }),
);
