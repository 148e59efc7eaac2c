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
 * @param {string} form Its id.
 * @param {string} name
 * @returns {HTMLInputElement}
 */
export function field(form, name) {
  const found = byId(form).querySelector(`[name=${name}]`);
  if (!found) throw new Error(`#${form} has no field ${name}`);
  return /** @type {HTMLInputElement} */ (found);
}

/**
 * @param {string} label
 * @param {() => void} action
 * @param {{ className?: string, description?: string }} [options] A description tells it from its like in other rows.
 * @returns {HTMLButtonElement}
 */
export function button(label, action, { className = "", description } = {}) {
  const made = element("button", className, label);
  made.type = "button";
  made.ariaLabel = description ?? null;
  made.addEventListener("click", () => action());
  return made;
}

/**
 * Writing the same text again would end a selection in it, and make a screen reader repeat it.
 * @param {Element} target
 * @param {string} text
 * @returns {void}
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Unlike `disabled`, this lets a button keep the focus.
 * @param {string} id
 * @param {boolean} isEnabled
 * @returns {void}
 */
export function enable(id, isEnabled) {
  byId(id).ariaDisabled = String(!isEnabled);
}

/**
 * @param {string} id
 * @param {() => void} action
 * @returns {void}
 */
export function onClick(id, action) {
  byId(id).addEventListener("click", () => byId(id).ariaDisabled !== "true" && action());
}

/**
 * @param {string} id
 * @param {(value: (name: string) => string) => void} submit
 * @returns {void}
 */
export function onSubmit(id, submit) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    submit((name) => field(id, name).value);
  });
}

/**
 * Hands a file to the browser's downloads.
 * @param {string} name
 * @param {BlobPart[]} parts
 * @returns {void}
 */
export function save(name, parts) {
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  // Nothing says when the browser has read it.
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
