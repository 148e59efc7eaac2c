// Trying a filter on a pasted document.

import { call, filterOf } from "./api.js";
import { attempt, byId, onSubmit } from "./dom.js";

onSubmit("workbench", (field) =>
  attempt("workbench-error", async () => {
    const [verdict, details] = [byId("verdict"), byId("reasons")];
    verdict.textContent = details.textContent = "";
    const body = JSON.stringify({
      ...filterOf(field("xpath")),
      xml: field("xml").trim() ? field("xml") : undefined,
    });
    /** @type {{ needs: string, matches: boolean | null, reasons: string[] }} */
    const { needs, matches, reasons } = await call("POST", ["explain"], { body });
    if (matches !== null)
      verdict.textContent = matches ? "The document matches." : "The document does not match:";
    verdict.className = matches ? "good" : "error";
    details.textContent = matches === false ? reasons.join("\n") : needs;
  }),
);
