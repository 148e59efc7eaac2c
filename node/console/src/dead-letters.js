// The events of one subscription that were set aside, because their handler kept failing.

import { send } from "./api.js";
import { button, byId, element, setText } from "./dom.js";
import { bytesAt, deadLetters } from "./event-log.js";
import { drawEvent } from "./event-row.js";
import { attempt } from "./faults.js";
import { counted } from "./format.js";
import { rows } from "./rows.js";

/** @typedef {import("./event-log.js").Event} Event */

const PAGE_LETTERS = 20;

export class DeadLetters {
  #name;
  #wake;
  #show = rows(
    byId("letters"),
    (/** @type {Event} */ { seq }) => seq,
    (letter) => this.#row(letter),
  );
  #wanted = PAGE_LETTERS;
  /** The node's figures when the letters were last read. */
  #readAt = "";
  #isClosed = false;

  /**
   * @param {string} name
   * @param {() => void} wake Asks for a refresh.
   */
  constructor(name, wake) {
    this.#name = name;
    this.#wake = wake;
  }

  /** @returns {void} */
  close() {
    this.#isClosed = true;
    this.#show([]);
    setText(byId("letters-error"), "");
    byId("dead-letters").hidden = true;
  }

  /** @returns {void} */
  showMore() {
    this.#wanted += PAGE_LETTERS;
    this.#wake();
  }

  /**
   * @param {import("./subscriptions.js").Subscription} subscription
   * @returns {Promise<void>}
   */
  async refresh({ aside, acknowledged }) {
    // One that is retried and fails again leaves the count as it was, but is acknowledged.
    const figures = `${aside} ${acknowledged} ${this.#wanted}`;
    if (figures === this.#readAt) return;
    const letters = [];
    for await (const letter of aside > 0 ? deadLetters(this.#name) : []) {
      if (letters.push(letter) === this.#wanted) break;
    }
    if (this.#isClosed) return;
    this.#readAt = figures;
    this.#show(letters);
    setText(byId("letters-total"), counted(aside, "dead letter"));
    byId("letters-more").hidden = letters.length >= aside;
    byId("dead-letters").hidden = aside === 0;
  }

  /**
   * @param {string} method
   * @param {...string} route Below the subscription's dead letters.
   * @returns {Promise<void>}
   */
  #act(method, ...route) {
    return attempt(byId("letters-error"), async () => {
      await send(method, ["subscriptions", this.#name, "aside", ...route]);
      this.#wake();
    });
  }

  /**
   * @param {Event} letter
   * @returns {import("./rows.js").Row<Event>}
   */
  #row(letter) {
    const seq = String(letter.seq);
    const retry = () => this.#act("POST", seq, "retry");
    const drop = () => confirm(`Drop dead letter ${seq} for good?`) && this.#act("DELETE", seq);
    const actions = element(
      "span",
      "bar needs-full",
      button("Retry", retry, { description: `Retry ${seq}` }),
      button("Drop", drop, { description: `Drop ${seq}` }),
    );
    const failure = element("span", "wide error");
    const load = () => bytesAt(deadLetters(this.#name, true), letter.seq);
    return {
      node: drawEvent(letter, load, element("div", "row bar", failure, actions)),
      update: (latest) => setText(failure, latest.failure ?? ""),
    };
  }
}
