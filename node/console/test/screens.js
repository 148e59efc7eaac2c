// A phone's screen, and text that looks like markup.

import assert from "node:assert/strict";
import { test } from "node:test";
import { IS_FIREFOX, open } from "./browser.js";
import { startNode } from "./nodes.js";

const PHONE = { width: 390, height: 800 };

/** Runs in the page. */
function smallControls() {
  const controls = [...document.querySelectorAll("button, input:not([type=file])")];
  const isSmall = ({ width, height }) => width < 44 || height < 44;
  const small = controls.filter((it) => it.checkVisibility() && isSmall(it.getBoundingClientRect()));
  return small.map((it) => it.outerHTML);
}

test("on a phone the caret is under the fault, and a finger can hit every control", async (t) => {
  const node = await startNode(t);
  await node.subscribe("notes", { xpath: "/note" });
  await node.publishMany(60, (n) => `<note><size>${n}</size></note>`);
  await node.hasEvents("notes", 60);
  await node.send("PUT", "subscriptions/notes/aside/1", { failure: "exit 1" });
  const tab = await open(t, node, PHONE);
  // Firefox cannot be told so while it runs.
  if (!IS_FIREFOX) await tab.page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
  const xpath = "//info[severity = 'Extreme' and area/areaDesc = '𝔑orthmere' and urgency = ] and //certainty";
  await tab.submit("subscribe", { name: "broken", xpath });
  await tab.lists("#subscribe-error mark", ["]"]);
  const caret = await tab.page.$eval("#subscribe-error mark", (mark) => {
    const { content, left, top } = getComputedStyle(mark, "::after");
    const box = mark.getBoundingClientRect();
    return { content, left, isBelow: parseFloat(top) >= box.height - 1, isInSight: box.right < innerWidth };
  });
  assert.deepEqual(caret, { content: '"^"', left: "0px", isBelow: true, isInSight: true });

  await tab.press("#events", "60. n60.xml");
  await tab.press("#find", "Explore paths");
  await tab.press("#paths", "Column for /note/size");
  await tab.shows("#axis", "a bar");
  await tab.shows("#hits", "n60.xml");
  await tab.shows("#letters", "exit 1");
  assert.deepEqual(await tab.page.evaluate(smallControls), []);
  assert.ok(await tab.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  await tab.photograph("phone");
});

test("documents, names and labels stay text", async (t) => {
  const markup = "<img src='x' onerror='alert(1)'/>";
  const node = await startNode(t, markup);
  const tab = await open(t, node, PHONE);
  await tab.submit("subscribe", { name: markup, xpath: "/note" });
  await tab.shows("#watched", markup);
  await tab.drop(`${markup}.xml`, `<note>${markup}<script>alert(2)</script></note>`);
  await tab.press("#events", `1. ${markup}.xml`);
  await tab.shows("#events pre", "<script>alert(2)</script>");
  await tab.submit("find", { xpath: "/note" });
  await tab.submit("add-column", { column: "/note" });
  await tab.shows("#hits .cell", "<script>");
  await tab.drop("broken.xml", "<note>");
  await tab.shows("#receipts", "ends too soon");
  await tab.shows("#members", markup);
  assert.deepEqual(await tab.page.$$("body img, body script"), []);
  assert.deepEqual(tab.questions, []);
  assert.ok(await tab.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
});
