// The form that makes a subscription, or changes one's filter.

import { call, isRefusal, send } from "./api.js";
import { byId, field, onClick, onSubmit, setText } from "./dom.js";
import { attempt } from "./faults.js";
import { filterOf, textOf } from "./filter.js";
import { listMembers } from "./members.js";

/** @typedef {import("./subscriptions.js").Subscription} Subscription */

export const FLAGS = /** @type {const} */ (["distinct", "keep", "current", "public"]);

/** @type {string | undefined} */
let edited;

/**
 * @param {string} name
 * @returns {Promise<Subscription | undefined>}
 */
export async function lookUp(name) {
  try {
    return await call("GET", ["subscriptions", name]);
  } catch (error) {
    if (isRefusal(error, "unknown_subscription")) return undefined;
    throw error;
  }
}

/**
 * The node lists an organisation's nodes beside its label. Naming them too would go on accepting one that leaves it.
 * @param {Subscription} subscription
 * @returns {Promise<string[] | undefined>}
 */
async function publishersOf({ from, from_labels, publishers_gone }) {
  if (from_labels.length === 0) {
    if (from.length > 0) return from;
    if (publishers_gone) throw new Error("Its publishers are gone, and a new filter would accept everyone.");
    return undefined;
  }
  const members = await listMembers();
  const covered = members.filter(({ label, verified }) => verified && from_labels.includes(label ?? ""));
  return [...from_labels, ...from.filter((id) => !covered.some((member) => member.id === id))];
}

/**
 * A PUT replaces the options with the filter, so they are all sent again.
 * @param {Subscription} subscription
 * @returns {Promise<object>}
 */
async function optionsOf(subscription) {
  return {
    from: await publishersOf(subscription),
    where: subscription.where,
    title: subscription.title ?? undefined,
    ...Object.fromEntries(FLAGS.map((flag) => [flag, subscription[flag]])),
  };
}

/**
 * @param {Subscription} [subscription] With none, the form is ready for a new one.
 * @returns {void}
 */
function fillForm(subscription) {
  edited = subscription?.name;
  field("subscribe", "name").value = edited ?? "";
  field("subscribe", "name").readOnly = edited !== undefined;
  field("subscribe", "xpath").value = subscription ? textOf(subscription.filter) : "";
  setText(byId("subscribe-submit"), edited ? "Change" : "Subscribe");
  byId("subscribe-cancel").hidden = !edited;
  setText(byId("subscribe-error"), "");
}

/**
 * @param {string} name
 * @returns {Promise<void>}
 */
export function edit(name) {
  return attempt(byId("subscribe-error"), async () => {
    fillForm(await lookUp(name));
    field("subscribe", "xpath").focus();
  });
}

/**
 * @param {string} name
 * @param {string} text
 * @returns {Promise<boolean>} False if the user thought better of it.
 */
async function subscribe(name, text) {
  const filter = filterOf(text);
  const present = await lookUp(name);
  if (present && name !== edited && textOf(present.filter) !== text) {
    const question = `${name} has the filter ${textOf(present.filter)}\n\nChange it? Its events and options stay.`;
    if (!confirm(question)) return false;
  }
  const options = present ? await optionsOf(present) : { replace: false };
  await send("PUT", ["subscriptions", name], { body: JSON.stringify({ ...options, ...filter }) });
  return true;
}

/**
 * @param {(name: string) => void} then
 * @returns {void}
 */
export function onSubscribed(then) {
  onSubmit("subscribe", (value) => {
    const name = value("name");
    const text = value("xpath");
    attempt(byId("subscribe-error"), async () => {
      if (!(await subscribe(name, text))) return;
      // The user may have begun the next one meanwhile.
      if (value("name") === name && value("xpath") === text) fillForm();
      then(name);
    });
  });
}

onClick("subscribe-cancel", () => {
  fillForm();
  field("subscribe", "name").focus();
});
