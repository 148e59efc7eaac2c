// Events, their documents, and dead letters.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./browser.js";
import { eventually, startNode } from "./nodes.js";

const DATE = /\d{4}-\d\d-\d\d \d\d:\d\d:\d\d/.source;

test("an event and a hit show their id and all their text, and save their exact bytes", async (t) => {
  const node = await startNode(t);
  await node.subscribe("notes", { xpath: "/note" });
  const xml = `<?xml version="1.0" encoding="ISO-8859-1"?>\r\n<note>café ${"word ".repeat(24_000)}the end</note>`;
  const bytes = Buffer.from(xml, "latin1");
  const id = await node.publish(bytes, { source: "long.xml" });
  const tab = await open(t, node);
  await tab.submit("find", { xpath: "/note" });
  await tab.shows("#axis", "a bar");
  for (const [list, title] of [
    ["#events", "1. long.xml"],
    ["#hits", "long.xml"],
  ]) {
    await tab.press(list, title);
    await tab.shows(`${list} pre`, "<note>café word");
    await tab.lists(`${list} .id`, [id]);
    await tab.press(list, `Show the other ${(xml.length - 100_000).toLocaleString("en")} characters`);
    await tab.shows(`${list} pre`, "the end</note>");
    await tab.press(list, "Save");
    assert.deepEqual(await tab.saved("long.xml"), bytes);
  }
});

test("of 2,000 events the older ones can be reached, and an open one stays", async (t) => {
  const node = await startNode(t);
  await node.subscribe("notes", { xpath: "/note" });
  const original = await node.publish("<note>the first</note>", { source: "first.xml" });
  const tab = await open(t, node);
  await tab.press("#events", "1. first.xml");
  await tab.shows("#events pre", "the first");
  await node.publishMany(1998, (n) => `<note>${n}</note>`);
  await node.publish("<note>put right</note>", { source: "last.xml", replaces: original });
  await tab.lists("#events-range", ["1,951 to 2,000 of 2,000"]);
  assert.equal((await tab.texts("#events li")).length, 51);
  await tab.lists("#events pre", ["<note>the first</note>"]);
  assert.ok(await (await tab.page.$("#events pre")).isIntersectingViewport());

  await tab.press("#events-pager", "Older");
  await tab.shows("#events li:first-child", "1950. n1949.xml");
  await tab.submit("events-go", { seq: "700" });
  await tab.shows("#events li:first-child", "700. n699.xml");
  await tab.page.reload();
  await tab.lists("#events-range", ["651 to 700 of 2,000"]);
  await tab.press("#events-pager", "Newer");
  await tab.lists("#events-range", ["701 to 750 of 2,000"]);

  // Since the reload, the page has not seen the original.
  await tab.press("#events-pager", "Newest");
  await tab.press("#events", `Corrects ${original.slice(0, 8)}`);
  await tab.lists("#events pre", ["<note>the first</note>"]);
});

test("a correction and a withdrawal are linked to their originals, with date and labels", async (t) => {
  const node = await startNode(t);
  await node.subscribe("notes", { xpath: "/note" });
  const north = await node.publish("<note>north</note>", { source: "note.xml", "meta.zone": "north" });
  const south = await node.publish("<note>south</note>", { source: "note.xml", "meta.zone": "south" });
  await node.publish("<note>north, again</note>", { source: "fix.xml", replaces: north, "meta.draft": "2" });
  await node.send("DELETE", `documents/${south}`);
  const tab = await open(t, node);
  await tab.shows("[data-seq='4']", new RegExp(`Withdraws 2\\. note.xml of ${DATE}, zone=south`));
  await tab.shows(
    "[data-seq='3']",
    new RegExp(`from home draft=2 ${DATE} Corrects 1\\. note.xml of ${DATE}, zone=north`),
  );
  await tab.lists("[data-seq='2'] .link, [data-seq='1'] .link", [
    "Withdrawn by event 4",
    "Corrected by event 3",
  ]);
  await tab.press("#events", (await tab.texts("[data-seq='4'] .link"))[0]);
  await tab.lists("#events pre", ["<note>south</note>"]);
  assert.equal(await tab.page.evaluate(() => document.activeElement.textContent), "2. note.xml");
  await tab.photograph("links");
});

test("a dead letter says why it failed, and can be read, retried or dropped", async (t) => {
  const node = await startNode(t);
  await node.subscribe("notes", { xpath: "/note" });
  await node.publishMany(2, (n) => `<note>${n}</note>`);
  const tab = await open(t, node);
  await tab.shows("#events", "2. n2.xml");
  for (const seq of [1, 2])
    await node.send("PUT", `subscriptions/notes/aside/${seq}`, { failure: `exit ${seq}` });
  await tab.shows("#subscriptions", "2 dead letters");
  await tab.lists("#letters .wide.error", ["exit 1", "exit 2"]);
  await tab.press("#letters", "2. n2.xml");
  await tab.lists("#letters pre", ["<note>2</note>"]);
  await tab.photograph("dead-letters");
  await tab.press("#letters", "Retry 1");
  await tab.shows("#events li:first-child", "3. n1.xml");
  await tab.lists("#letters .opener", ["2. n2.xml"]);
  await tab.press("#letters", "Drop 2");
  await tab.lists("#dead-letters", []);
  await eventually(async () => {
    const { aside, last_seq } = await node.call("GET", "subscriptions/notes");
    assert.deepEqual({ aside, last_seq }, { aside: 0, last_seq: 3 });
  });
});
