// All the console's tests, which share one browser.

import { after, before, describe } from "node:test";
import { launch, quit } from "./browser.js";

describe("the console", async () => {
  before(launch);
  after(quit);
  for (const topic of ["session", "subscriptions", "events", "find", "overlay", "screens"])
    await import(`./${topic}.js`);
});
