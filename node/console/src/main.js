// Signs in, and starts the panels that the token is good for.

import "./publish.js";
import "./workbench.js";
import { restoreFind } from "./find.js";
import { members } from "./members.js";
import { signIn } from "./session.js";
import { status } from "./status.js";
import { subscriptions } from "./subscriptions.js";
import { tree } from "./tree.js";
import { watching } from "./watched.js";

if ((await signIn()) !== "publish") {
  for (const panel of [status, members, subscriptions, watching, tree]) panel.start();
  restoreFind();
}
