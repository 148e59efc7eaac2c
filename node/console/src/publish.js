// Publishing files that are dropped or chosen.

import { call } from "./api.js";
import { button, byId, element } from "./dom.js";
import { messageOf } from "./faults.js";
import { shortId } from "./format.js";
import { showTree } from "./tree.js";

const RECEIPTS_SHOWN = 200;

/**
 * One at a time, which keeps their order.
 * @param {File[]} files
 * @returns {Promise<void>}
 */
async function publish(files) {
  for (const file of files) {
    const row = element("li", "", element("span", "wide", file.name));
    try {
      /** @type {{ id: string, matched: number }} */
      const { id, matched } = await call("POST", ["documents"], { query: { source: file.name }, body: file });
      row.append(
        element("code", "quiet", shortId(id)),
        `matched ${matched}`,
        button("Tree", () => showTree(id), { className: "needs-read", description: `Tree of ${file.name}` }),
      );
      showTree(id);
    } catch (error) {
      row.append(element("span", "row error", messageOf(error)));
    }
    byId("receipts").prepend(row);
    // A refusal stays, however many files follow it.
    byId("receipts").querySelectorAll("li:not(:has(.error))")[RECEIPTS_SHOWN]?.remove();
  }
}

const zone = byId("drop");
const chooser = /** @type {HTMLInputElement} */ (byId("files"));

chooser.addEventListener("change", () => {
  publish([...(chooser.files ?? [])]);
  chooser.value = "";
});
zone.addEventListener("dragover", (event) => {
  event.preventDefault();
  zone.classList.add("over");
});
zone.addEventListener("dragleave", () => zone.classList.remove("over"));
zone.addEventListener("drop", (event) => {
  event.preventDefault();
  zone.classList.remove("over");
  publish([...(event.dataTransfer?.files ?? [])]);
});
