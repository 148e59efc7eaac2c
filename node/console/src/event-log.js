// Reading a subscription's events from the node. The console only watches, and acknowledges nothing.

import { lines, Refusal } from "./api.js";

/**
 * @typedef {{
 *   type: string, seq: number, id?: string, publisher?: string | null, published?: string, source?: string | null,
 *   late?: boolean, meta?: Record<string, string>, replaces?: string[], expires?: string | null, reason?: string,
 *   failure?: string, base64?: string,
 * }} Event
 * @typedef {Event & { xml?: string, error?: { code: string, message: string } }} Line
 */

const SEARCH_STEP_EVENTS = 500;

/**
 * Documents' text is dropped, so that a page of large ones takes little memory.
 * @param {string[]} route
 * @param {import("./api.js").Query} query
 * @returns {AsyncGenerator<Event>}
 */
async function* read(route, query) {
  for await (const line of /** @type {AsyncGenerator<Line>} */ (lines(route, query))) {
    const { xml: _, error, ...event } = line;
    if (error) throw new Refusal(error);
    if (event.seq) yield event;
  }
}

/**
 * @param {string} name
 * @param {number} after
 * @param {boolean} [exact]
 * @returns {AsyncGenerator<Event>}
 */
export function eventsAfter(name, after, exact = false) {
  return read(["subscriptions", name, "events"], {
    after: String(after),
    follow: "false",
    exact: String(exact),
  });
}

/**
 * @param {string} name
 * @param {boolean} [exact]
 * @returns {AsyncGenerator<Event>}
 */
export function deadLetters(name, exact = false) {
  return read(["subscriptions", name, "aside"], { exact: String(exact) });
}

/**
 * @param {string} name
 * @param {number} after
 * @param {number} last
 * @returns {Promise<Event[]>} Oldest first.
 */
export async function eventsBetween(name, after, last) {
  const events = [];
  for await (const event of eventsAfter(name, after)) {
    // A gap bears the number of the last event that it stands for.
    if (event.seq <= last || event.type === "gap") events.push(event);
    if (event.seq >= last) break;
  }
  return events;
}

/**
 * The latest delivery of a document before some event. Most corrections follow soon, so it reads backwards.
 * @param {string} name
 * @param {string} id
 * @param {{ first: number, before: number, signal: AbortSignal }} range
 * @returns {Promise<Event | undefined>}
 */
export async function findDelivery(name, id, { first, before, signal }) {
  for (let last = before - 1; last >= first && !signal.aborted; last -= SEARCH_STEP_EVENTS) {
    const events = await eventsBetween(name, Math.max(first - 1, last - SEARCH_STEP_EVENTS), last);
    const found = events.findLast((event) => event.type === "document" && event.id === id);
    if (found) return found;
  }
  return undefined;
}

/**
 * An event has its own copy of the document, which outlasts a withdrawal and needs no other node.
 * @param {AsyncGenerator<Event>} events With their exact bytes.
 * @param {number} wanted
 * @returns {Promise<Uint8Array<ArrayBuffer>>}
 */
export async function bytesAt(events, wanted) {
  for await (const { seq, base64 } of events) {
    if (seq === wanted && base64) return fromBase64(base64);
    if (seq >= wanted) break;
  }
  throw new Error("The node no longer gives this event.");
}

/**
 * @param {string} base64
 * @returns {Uint8Array<ArrayBuffer>}
 */
function fromBase64(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
}
