// The columns of the table of hits, and its order.

import { button, byId, element } from "./dom.js";
import { isJson } from "./filter.js";
import { rows } from "./rows.js";
import { recall, recallAll, remember } from "./view.js";

/** These stand among the columns' XPaths, and look like none. */
const DOCUMENT = "#Document";
const FROM = "#From";
const PUBLISHED = "#Published";

const UNSORTED = { sort: "", desc: "", numeric: "" };
const NUMBER = /^\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*$/i;

export class Columns {
  #onChange;
  #show = rows(
    byId("headings"),
    (/** @type {string} */ column) => column,
    (column) => this.#heading(column),
  );
  /** The one that gives the order. With none, the best hit of a search is first. */
  #sorted = "";
  /** @type {Map<string, boolean>} Whether all the values seen in a column are numbers. */
  #isNumeric = new Map();

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /**
   * @param {import("./question.js").Question} question
   * @returns {import("./api.js").Query} What to ask the node for.
   */
  show({ words }) {
    const select = recallAll("column");
    this.#sorted = recall("sort") || (words ? "" : PUBLISHED);
    this.#isNumeric.clear();
    this.#show([DOCUMENT, FROM, PUBLISHED, ...select]);
    if (this.#sorted === PUBLISHED) return { select, newest: "true" };
    return {
      select,
      sort: recall("numeric") ? `number(${this.#sorted})` : this.#sorted,
      desc: recall("desc"),
    };
  }

  /**
   * The node sorts text as text, with 10 before 9, unless it is asked for numbers.
   * @param {import("./question.js").Hit[]} hits
   * @returns {void}
   */
  inspect(hits) {
    for (const [index, column] of recallAll("column").entries()) {
      const cells = hits.map((hit) => String(hit.selected?.[index] ?? "")).filter(Boolean);
      if (cells.length === 0 || isJson(column) || this.#isNumeric.get(column) === false) continue;
      this.#isNumeric.set(
        column,
        cells.every((cell) => NUMBER.test(cell)),
      );
    }
  }

  /**
   * @param {string} column
   * @returns {void}
   */
  add(column) {
    remember({ column: [...new Set([...recallAll("column"), column])] });
    this.#onChange();
  }

  /**
   * @param {string} column
   * @returns {void}
   */
  #remove(column) {
    remember({ column: recallAll("column").filter((other) => other !== column) });
    if (recall("sort") === column) remember(UNSORTED);
    this.#onChange();
  }

  /**
   * A click sorts upwards, another downwards, and a third ends the sorting. The node has only one order by time.
   * @param {string} column
   * @returns {void}
   */
  #sortBy(column) {
    if (recall("sort") !== column)
      remember({ sort: column, desc: "", numeric: this.#isNumeric.get(column) ? "1" : "" });
    else if (column !== PUBLISHED && !recall("desc")) remember({ desc: "true" });
    else remember(UNSORTED);
    this.#onChange();
  }

  /**
   * @param {string} column
   * @returns {import("./rows.js").Row<string>}
   */
  #heading(column) {
    const isFixed = [DOCUMENT, FROM, PUBLISHED].includes(column);
    const label = isFixed ? column.slice(1) : column;
    const sorts = !isFixed || column === PUBLISHED;
    const node = element(
      "th",
      "",
      sorts ? button(label, () => this.#sortBy(column), { className: "sorter" }) : label,
    );
    if (!isFixed)
      node.append(button("×", () => this.#remove(column), { description: `Remove the column ${column}` }));
    const update = () => {
      const direction = column === PUBLISHED || recall("desc") ? "descending" : "ascending";
      node.ariaSort = this.#sorted === column ? direction : null;
    };
    return { node, update };
  }
}
