// Filters as people type them: a bare XPath, or JSON, which no XPath begins like.

/** @typedef {{ xpath?: string, words?: string, any?: Filter[], query_list?: string }} Filter */

/**
 * @param {string} text
 * @returns {boolean}
 */
export function isJson(text) {
  return text.trimStart().startsWith("{");
}

/**
 * @param {string} text
 * @returns {Filter}
 */
export function filterOf(text) {
  return isJson(text) ? JSON.parse(text) : { xpath: text };
}

/**
 * What `filterOf` reads back as the same filter. A field of one line would drop line breaks, so those need JSON.
 * @param {Filter} filter
 * @returns {string}
 */
export function textOf(filter) {
  const { xpath, ...rest } = filter;
  return xpath && Object.keys(rest).length === 0 && !/[\r\n]/.test(xpath) ? xpath : JSON.stringify(filter);
}

/**
 * @param {Filter} filter
 * @param {(alternative: Filter) => Filter} change
 * @returns {Filter}
 */
export function amend(filter, change) {
  if (filter.query_list) throw new Error("Nothing can be added to a QueryList.");
  return filter.any ? { ...filter, any: filter.any.map((it) => amend(it, change)) } : change(filter);
}

/**
 * @param {string} text A filter, or nothing.
 * @param {string} condition An XPath.
 * @returns {string} The filter that asks for both.
 */
export function narrowed(text, condition) {
  /** @type {(xpath: string) => string} */
  const operand = (xpath) => (/\b(or|if|for|some|every)\b|,/.test(xpath) ? `(${xpath})` : xpath);
  const both = amend(filterOf(text), ({ xpath, ...rest }) => ({
    xpath: xpath?.trim() ? `${operand(xpath)} and ${condition}` : condition,
    ...rest,
  }));
  return textOf(both);
}

/**
 * XPath 1.0 has no escapes, so text with both kinds of quote is put together from parts.
 * @param {string} text
 * @returns {string}
 */
function literal(text) {
  if (!text.includes("'")) return `'${text}'`;
  if (!text.includes('"')) return `"${text}"`;
  return `concat('${text.replaceAll("'", `', "'", '`)}')`;
}

/**
 * @param {string} path
 * @param {string} value As `explore` gives it: a long one is cut, and ends in an ellipsis.
 * @returns {string} An XPath for the documents that have the value there.
 */
export function having(path, value) {
  if (value.endsWith("…")) return `${path}[starts-with(., ${literal(value.slice(0, -1))})]`;
  return `${path} = ${literal(value)}`;
}
