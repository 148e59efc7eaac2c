// The one subscription whose events and dead letters are shown.

import { DeadLetters } from "./dead-letters.js";
import { byId, onClick, onSubmit, setText } from "./dom.js";
import { Events } from "./events.js";
import { report } from "./faults.js";
import { poll } from "./poll.js";
import { lookUp } from "./subscribe.js";
import { recall, remember } from "./view.js";

/** @type {{ name: string, matches: number, events: Events, letters: DeadLetters } | undefined} */
let watched;

/**
 * @param {string} name Empty for none.
 * @returns {void}
 */
export function watch(name) {
  if (name === watched?.name) return;
  watched?.events.close();
  watched?.letters.close();
  remember({ watch: name, event: name === recall("watch") ? recall("event") : "" });
  watched = name
    ? {
        name,
        matches: 0,
        events: new Events(name, watching.wake),
        letters: new DeadLetters(name, watching.wake),
      }
    : undefined;
  setText(byId("watched"), name ? `Events of ${name}` : "Events");
  byId("events-controls").hidden = !name;
  byId("unwatched").hidden = Boolean(name);
  watching.wake();
}

/** @returns {Promise<void>} */
async function refresh() {
  if (!watched) return;
  const { name, events, letters } = watched;
  const subscription = await lookUp(name);
  if (watched?.events !== events) return;
  if (!subscription) return watch("");
  // It was removed and made again between two looks.
  if (subscription.matches < watched.matches) {
    watch("");
    return watch(name);
  }
  watched.matches = subscription.matches;
  await events.refresh(subscription.last_seq);
  await letters.refresh(subscription);
}

export const watching = poll(() => report(byId("watched-error"), refresh));

watch(recall("watch"));
onClick("events-older", () => watched?.events.turn(-1));
onClick("events-newer", () => watched?.events.turn(1));
onClick("events-newest", () => watched?.events.goTo(Infinity));
onSubmit("events-go", (value) => watched?.events.goTo(Number(value("seq"))));
onClick("letters-more", () => watched?.letters.showMore());
