// Trying a filter on a pasted document.

import { call } from "./api.js";
import { byId, onSubmit } from "./dom.js";
import { attempt } from "./faults.js";
import { filterOf } from "./filter.js";

onSubmit("workbench", (value) =>
  attempt(byId("workbench-error"), async () => {
    const verdict = byId("verdict");
    const details = byId("reasons");
    verdict.textContent = details.textContent = "";
    const body = JSON.stringify({
      ...filterOf(value("xpath")),
      xml: value("xml").trim() ? value("xml") : undefined,
    });
    /** @type {{ needs: string, matches: boolean | null, reasons: string[] }} */
    const { needs, matches, reasons } = await call("POST", ["explain"], { body });
    if (matches !== null)
      verdict.textContent = matches ? "The document matches." : "The document does not match:";
    verdict.className = matches ? "good" : "error";
    details.textContent = matches === false ? reasons.join("\n") : needs;
  }),
);
