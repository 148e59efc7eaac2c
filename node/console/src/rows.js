// Lists that change under the user's hands. A row is made once and then updated, so it keeps its focus, its clicks and
// whatever is open in it.

/**
 * @template Item
 * @typedef {{ node: HTMLElement, update: (item: Item) => void }} Row
 */

/**
 * @template Item
 * @param {HTMLElement} list
 * @param {(item: Item) => string | number} keyOf
 * @param {(item: Item) => Row<Item>} make
 * @returns {(items: Item[]) => void} Makes the list show these.
 */
export function rows(list, keyOf, make) {
  /** @type {Map<string | number, Row<Item>>} */
  const shown = new Map();
  return (items) => {
    const keys = new Set(items.map(keyOf));
    for (const [key, row] of shown) {
      if (keys.has(key)) continue;
      row.node.remove();
      shown.delete(key);
    }
    let next = list.firstElementChild;
    for (const item of items) {
      const row = shown.get(keyOf(item)) ?? make(item);
      shown.set(keyOf(item), row);
      row.update(item);
      // Moving a node takes the focus from it, even if it lands where it was.
      if (row.node === next) next = next.nextElementSibling;
      else list.insertBefore(row.node, next);
    }
  };
}
