// The console's tests, which share one browser. Arguments name the topics to run, which are all by default.

import { after, before, describe } from "node:test";
import { launch, quit } from "./browser.js";

const TOPICS = ["session", "subscriptions", "events", "find", "overlay", "screens"];
const chosen = process.argv.slice(2);

describe("the console", async () => {
  before(launch);
  after(quit);
  for (const topic of chosen.length > 0 ? chosen : TOPICS) await import(`./${topic}.js`);
});
