// Signs in, and keeps the page fresh.

import "./find.js";
import "./publish.js";
import "./workbench.js";
import { Refusal, useToken } from "./api.js";
import { byId, messageOf, onSubmit } from "./dom.js";
import { refreshOverlay } from "./overlay.js";
import { refreshSubscriptions } from "./subscriptions.js";
import { refreshTree } from "./tree.js";

const PAUSE_MS = 1000;

/** @returns {Promise<void>} */
async function refresh() {
  try {
    await refreshOverlay();
    [byId("sign-in").hidden, byId("panels").hidden] = [true, false];
    await Promise.all([refreshSubscriptions(), refreshTree()]);
    byId("trouble").textContent = "";
  } catch (error) {
    const needsToken = error instanceof Refusal && error.code === "unauthorized";
    byId("sign-in").hidden = !needsToken;
    const complaint =
      error instanceof Refusal ? error.message : `The node does not answer: ${messageOf(error)}`;
    byId("trouble").textContent = needsToken && sessionStorage.length === 0 ? "" : complaint;
  }
}

onSubmit("sign-in", (field) => {
  useToken(field("token"));
  refresh();
});

for (;;) {
  const began = performance.now();
  if (!document.hidden) await refresh();
  // A node with very many subscriptions is asked less often.
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS + 10 * (performance.now() - began)));
}
