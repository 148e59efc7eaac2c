// Building the page. Strings only ever become text nodes.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {string} label
 * @param {() => void} action
 * @returns {HTMLButtonElement}
 */
export function button(label, action) {
  const made = element("button", "", label);
  made.type = "button";
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {unknown} error
 * @returns {string}
 */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Runs some work, and shows its failure in an element.
 * @param {string} id
 * @param {() => Promise<unknown>} work
 * @returns {Promise<void>}
 */
export async function attempt(id, work) {
  try {
    await work();
    byId(id).textContent = "";
  } catch (error) {
    byId(id).textContent = messageOf(error);
  }
}

/**
 * @param {string} id
 * @param {(field: (name: string) => string) => void} submit
 * @returns {void}
 */
export function onSubmit(id, submit) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
    submit((name) => String(fields.get(name)));
  });
}

/** @type {Map<string, string>} */
const drawn = new Map();

/**
 * Fills a list, unless it shows these items already. Redrawing would take the focus from its buttons.
 * @template Item
 * @param {string} id
 * @param {Item[]} items
 * @param {(item: Item) => Node} draw
 * @returns {void}
 */
export function fill(id, items, draw) {
  const json = JSON.stringify(items);
  if (drawn.get(id) !== json) byId(id).replaceChildren(...items.map(draw));
  drawn.set(id, json);
}

const SHOWN_CHARACTERS_MAX = 100_000;

/**
 * A line that opens to show a document.
 * @param {(Node | string)[]} summary
 * @param {() => Promise<string>} load
 * @returns {HTMLElement}
 */
export function disclosure(summary, load) {
  const text = element("pre", "");
  const details = element("details", "", element("summary", "", ...summary), text);
  const show = async () => {
    const xml = await load().catch(messageOf);
    text.textContent = xml.length > SHOWN_CHARACTERS_MAX ? `${xml.slice(0, SHOWN_CHARACTERS_MAX)}…` : xml;
  };
  details.addEventListener("toggle", show, { once: true });
  return details;
}
