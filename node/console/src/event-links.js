// Ties corrections and withdrawals to their originals, as far as the page has seen both.

import { titleOf } from "./event-row.js";
import { dateTime, pairs, shortId } from "./format.js";

/**
 * @typedef {import("./event-log.js").Event} Event
 * @typedef {{ id: string, text: string, target: Event | undefined }} Link
 */

const REMEMBERED_MAX = 5000;

/**
 * @param {Event} event
 * @returns {string[]} The documents that it ends.
 */
function endedBy({ type, id, replaces = [] }) {
  return type === "withdrawn" && id ? [id] : replaces;
}

/**
 * @param {Event} original
 * @returns {string}
 */
function describe(original) {
  const { published = 0, meta = {} } = original;
  return [`${titleOf(original)} of ${dateTime(published)}`, ...pairs(meta)].join(", ");
}

export class Links {
  /** @type {Map<number, Event>} */
  #seen = new Map();

  /**
   * @param {Event[]} events
   * @returns {void}
   */
  learn(events) {
    for (const event of events) this.#seen.set(event.seq, event);
    for (const seq of this.#seen.keys()) {
      if (this.#seen.size <= REMEMBERED_MAX) break;
      this.#seen.delete(seq);
    }
  }

  /**
   * @param {Event[]} events
   * @returns {Link[][]} Each one's links: back to what it ends, and on to what ended it.
   */
  of(events) {
    const seen = [...this.#seen.values()].sort((a, b) => a.seq - b.seq);
    const deliveries = Map.groupBy(seen, ({ type, id }) => type === "document" && id);
    const endings = seen.filter((event) => endedBy(event).length > 0);
    return events.map((event) => {
      const back = endedBy(event).map((id) => {
        // A late original comes after its correction.
        const target = deliveries.get(id)?.findLast(({ seq }) => seq < event.seq) ?? deliveries.get(id)?.[0];
        const verb = event.type === "withdrawn" ? "Withdraws" : "Corrects";
        return { id, target, text: `${verb} ${target ? describe(target) : shortId(id)}` };
      });
      const id = event.type === "document" ? (event.id ?? "") : "";
      const ending = endings.find((it) => (it.seq > event.seq || event.late) && endedBy(it).includes(id));
      if (!ending) return back;
      const text = `${ending.type === "withdrawn" ? "Withdrawn" : "Corrected"} by event ${ending.seq}`;
      return [...back, { id: "ending", target: ending, text }];
    });
  }
}
