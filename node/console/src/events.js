// A page of one subscription's events: the newest, which it follows, or older ones.

import { button, byId, element, enable, setText } from "./dom.js";
import { Links } from "./event-links.js";
import { bytesAt, eventsAfter, eventsBetween, findDelivery } from "./event-log.js";
import { drawEvent } from "./event-row.js";
import { attempt } from "./faults.js";
import { figure, shortId } from "./format.js";
import { rows } from "./rows.js";
import { recall, remember } from "./view.js";

/**
 * @typedef {import("./event-log.js").Event} Event
 * @typedef {import("./event-links.js").Link} Link
 * @typedef {{ event: Event, links: Link[] }} Item
 */

const PAGE_EVENTS = 50;
const list = byId("events");

/** @returns {HTMLElement[]} The rows that the user is busy with. */
function heldRows() {
  return [...list.querySelectorAll("li")].filter(
    (row) => row.querySelector(".viewer") || row.contains(document.activeElement),
  );
}

export class Events {
  #name;
  #wake;
  #closing = new AbortController();
  #links = new Links();
  #show = rows(
    list,
    (/** @type {Item} */ { event }) => event.seq,
    (item) => this.#row(item),
  );
  /** @type {Event[]} */
  #shown = [];
  /** @type {number | undefined} A name that was used before does not begin at 1, and reading before it gives a false gap. */
  #first;
  #newest = 0;
  /** The page ends at this event. */
  #end = Number(recall("event")) || Infinity;
  #drawnEnd = this.#end;
  /** @type {{ after: number, last: number, events: Event[] }} */
  #loaded = { after: 0, last: 0, events: [] };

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
    this.#closing.abort();
    this.#show([]);
    for (const id of ["events-range", "events-error"]) setText(byId(id), "");
  }

  /**
   * @param {number} seq
   * @returns {void}
   */
  goTo(seq) {
    this.#end = seq < this.#newest ? Math.max(seq, this.#first ?? 1) : Infinity;
    remember({ event: this.#end === Infinity ? "" : String(this.#end) });
    list.scrollTop = 0;
    this.#wake();
  }

  /**
   * @param {number} pages Negative for older events.
   * @returns {void}
   */
  turn(pages) {
    this.goTo(Math.min(this.#end, this.#newest) + pages * PAGE_EVENTS);
  }

  /**
   * @param {number} newest
   * @returns {Promise<void>}
   */
  async refresh(newest) {
    this.#newest = newest;
    if (this.#first === undefined && newest > 0) {
      for await (const { seq } of eventsAfter(this.#name, 0)) {
        this.#first = seq;
        break;
      }
    }
    const last = Math.min(this.#end, newest);
    const floor = (this.#first ?? last + 1) - 1;
    const after = Math.max(floor, last - PAGE_EVENTS);
    const hasChanged = await this.#load(after, last);
    if (this.#closing.signal.aborted) return;
    if (hasChanged || list.childElementCount > this.#loaded.events.length) this.#draw();
    const range = `${figure(after + 1)} to ${figure(last)} of ${figure(newest)}`;
    setText(byId("events-range"), after < last ? range : "None yet");
    byId("events-pager").hidden = after <= floor && last === newest;
    enable("events-older", after > floor);
    enable("events-newer", last < newest);
    enable("events-newest", last < newest);
  }

  /**
   * Reads only what it does not have yet.
   * @param {number} after
   * @param {number} last
   * @returns {Promise<boolean>} Whether the page has changed.
   */
  async #load(after, last) {
    const had = this.#loaded;
    if (after === had.after && last === had.last) return false;
    const overlaps = had.after <= after && after < had.last && had.last <= last;
    const from = overlaps ? had.last : after;
    const kept = overlaps ? had.events.filter(({ seq }) => after < seq && seq <= from) : [];
    const fresh = from < last ? await eventsBetween(this.#name, from, last) : [];
    this.#links.learn(fresh);
    this.#loaded = { after, last, events: [...kept, ...fresh] };
    return true;
  }

  /**
   * An event that is open or has the focus stays, at the same place on the screen if the list can scroll.
   * @param {Event[]} [others] To show besides the page.
   * @returns {void}
   */
  #draw(others = []) {
    const held = heldRows();
    const kept = this.#shown.filter(({ seq }) => held.some((row) => row.dataset.seq === String(seq)));
    const bySeq = new Map([...kept, ...others, ...this.#loaded.events].map((event) => [event.seq, event]));
    this.#shown = [...bySeq.values()].sort((a, b) => b.seq - a.seq);
    const links = this.#links.of(this.#shown);
    // When the user has turned the page, that is what they want to see.
    const anchor = this.#drawnEnd === this.#end ? held[0] : undefined;
    const top = anchor?.getBoundingClientRect().top ?? 0;
    this.#show(this.#shown.map((event, index) => ({ event, links: links[index] })));
    if (anchor) list.scrollTop += anchor.getBoundingClientRect().top - top;
    this.#drawnEnd = this.#end;
  }

  /**
   * @param {Item} item
   * @returns {import("./rows.js").Row<Item>}
   */
  #row({ event }) {
    const place = element("div", "row bar");
    /** @type {(link: Link) => import("./rows.js").Row<Link>} */
    const linkRow = (link) => {
      const node = button("", () => attempt(byId("events-error"), () => this.#follow(event, link)), {
        className: "link",
      });
      return {
        node,
        update(latest) {
          link = latest;
          setText(node, link.text);
        },
      };
    };
    const showLinks = rows(place, (link) => link.id, linkRow);
    const load = () => bytesAt(eventsAfter(this.#name, event.seq - 1, true), event.seq);
    return { node: drawEvent(event, load, place), update: ({ links }) => showLinks(links) };
  }

  /**
   * Brings the other end of a link into the list, and opens it.
   * @param {Event} from
   * @param {Link} link
   * @returns {Promise<void>}
   */
  async #follow(from, { id, target }) {
    const { signal } = this.#closing;
    const found =
      target ?? (await findDelivery(this.#name, id, { first: this.#first ?? 1, before: from.seq, signal }));
    if (signal.aborted) return;
    if (!found) throw new Error(`${shortId(id)} is not among the events that this subscription has kept.`);
    this.#links.learn([found]);
    this.#draw([found]);
    const row = list.querySelector(`[data-seq="${found.seq}"]`);
    const control = row?.querySelector("button");
    if (control?.ariaExpanded === "false") control.click();
    control?.focus();
  }
}
