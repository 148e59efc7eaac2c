// Saying what went wrong, beside the control that it concerns.

import { isRefusal, Silence } from "./api.js";
import { button, element, setText } from "./dom.js";

/**
 * @param {unknown} error
 * @returns {string}
 */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * The node points at a fault with a caret on a line of its own, which goes astray once the lines wrap. So the character
 * is marked instead, and the style sheet hangs the caret under it.
 * @param {string} message
 * @returns {(Node | string)[]}
 */
function drawMessage(message) {
  const [, complaint, excerpt, indent] = message.match(/^(.*)\n {2}([^\n]*)\n {2}( *)\^$/s) ?? [];
  if (complaint === undefined) return [message];
  const characters = [...excerpt];
  const before = characters.slice(0, indent.length).join("");
  const after = characters.slice(indent.length + 1).join("");
  const mark = element("mark", "", characters[indent.length] ?? " ");
  return [complaint, element("code", "excerpt", before, mark, after)];
}

/**
 * Runs some work, and shows its failure. If the cause may pass, it offers another try.
 * @param {HTMLElement} place
 * @param {() => Promise<unknown>} work
 * @param {AbortSignal} [signal] Says that the work is no longer wanted.
 * @returns {Promise<void>}
 */
export async function attempt(place, work, signal) {
  place.replaceChildren();
  try {
    await work();
  } catch (error) {
    if (signal?.aborted) return;
    place.replaceChildren(...drawMessage(messageOf(error)));
    const mayPass =
      error instanceof Silence || ["unreachable", "stopped"].some((code) => isRefusal(error, code));
    if (mayPass)
      place.append(
        " ",
        button("Try again", () => attempt(place, work, signal)),
      );
  }
}

/**
 * The same for work that is repeated anyway. The page's own warning covers a silent node.
 * @param {HTMLElement} place
 * @param {() => Promise<unknown>} work
 * @returns {Promise<void>}
 */
export async function report(place, work) {
  try {
    await work();
    setText(place, "");
  } catch (error) {
    setText(place, error instanceof Silence ? "" : messageOf(error));
  }
}
