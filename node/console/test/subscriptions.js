// Making, changing, listing and removing subscriptions.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./browser.js";
import { eventually, startNode } from "./nodes.js";

const NAMES = "#subscriptions [aria-pressed]";

test("a subscription's filter can be changed, and it keeps its events and options", async (t) => {
  const node = await startNode(t);
  const other = await node.invite(t, "police");
  const options = {
    where: { desk: "7" },
    distinct: true,
    keep: true,
    current: true,
    public: true,
    title: "//t",
  };
  await node.subscribe("notes", { xpath: "/note", from: ["home", other.id], ...options });
  await node.publish("<note/>", { source: "old.xml", "meta.desk": "7" });
  const described = async () => {
    const { filter, from, from_labels, ...rest } = await node.call("GET", "subscriptions/notes");
    for (const [name, value] of Object.entries(options)) assert.deepEqual(rest[name], value, name);
    assert.deepEqual([from.sort(), from_labels], [[node.id, other.id].sort(), ["home"]]);
    return filter;
  };
  const tab = await open(t, node);
  await tab.shows("#events", "1. old.xml");

  tab.agrees = false;
  await tab.submit("subscribe", { name: "notes", xpath: "/memo" });
  await eventually(() => assert.match(tab.questions[0], /notes has the filter \/note/));
  assert.deepEqual(await described(), { xpath: "/note" });
  tab.agrees = true;
  await tab.submit("subscribe", {});
  await tab.lists("#subscriptions code", ["/memo"]);

  await tab.press("#subscriptions", "Edit notes");
  await tab.shows("#subscribe", "Change");
  assert.equal(await tab.value("subscribe", "xpath"), "/memo");
  await tab.submit("subscribe", { xpath: "/letter" });
  await tab.lists("#subscriptions code", ["/letter"]);
  assert.equal(tab.questions.length, 2);
  assert.deepEqual(await described(), { xpath: "/letter" });
  await node.publish("<letter/>", { source: "new.xml", "meta.desk": "7" });
  await tab.lists("#events .opener", ["2. new.xml", "1. old.xml"]);
});

test("1,001 subscriptions have a total, pages and a search, which outlast a reload", async (t) => {
  const node = await startNode(t);
  const name = (n) => `s${String(n).padStart(4, "0")}`;
  const names = (first, length) => Array.from({ length }, (_, index) => name(first + index));
  await node.send("PATCH", "subscriptions", {
    subscriptions: names(1, 1001).map((name) => ({ name, xpath: `/${name}` })),
  });
  const tab = await open(t, node);
  await tab.lists("#subscriptions-total", ["1,001 subscriptions, page 1 of 41"]);
  await tab.press("#subscriptions-pager", "Next");
  await tab.lists(NAMES, names(26, 25));
  await tab.press("#subscriptions", "s0030");
  await tab.page.reload();
  await tab.lists(NAMES, names(26, 25));
  await tab.lists("#watched", ["Events of s0030"]);
  await tab.press("#subscriptions-pager", "Previous");
  await tab.lists(NAMES, names(1, 25));
  await tab.fill("subscriptions-search", { named: "s100" });
  await tab.lists(NAMES, ["s1000", "s1001"]);
  await tab.lists("#subscriptions-total", ["2 subscriptions found"]);
});

test("a row keeps the focus and a click while its lag changes", async (t) => {
  const node = await startNode(t);
  for (const name of ["a", "b"]) await node.subscribe(name, { xpath: "/note" });
  const tab = await open(t, node);
  await tab.lists("#watched", ["Events of a"]);
  const control = await tab.control("#subscriptions", "b");
  await control.hover();
  await tab.page.mouse.down();
  await node.publishMany(3, (n) => `<note>${n}</note>`);
  await node.hasEvents("b", 3);
  await node.send("POST", "subscriptions/b/ack", { seq: 1 });
  await tab.shows("#subscriptions li:last-child .lag", /^3 matched, 2 unhandled, oldest \d+ s$/);
  assert.ok(await control.evaluate((it) => it === document.activeElement));
  await tab.page.mouse.up();
  await tab.lists("#watched", ["Events of b"]);
  await tab.shows("#events", "3. n3.xml");
  assert.equal((await node.call("GET", "subscriptions/a")).acknowledged, 0);
});

test("removing the last subscription empties the panel, and its name can be used again", async (t) => {
  const node = await startNode(t);
  const tab = await open(t, node);
  await tab.submit("subscribe", { name: "notes", xpath: "/note" });
  await tab.lists("#watched", ["Events of notes"]);
  await node.publishMany(2, (n) => `<note>${n}</note>`);
  await tab.shows("#events", "2. n2.xml");
  await tab.press("#subscriptions", "Remove notes");
  await tab.lists("#subscriptions-total", ["0 subscriptions"]);
  await tab.lists("#watched, #events li, #events-range", ["Events"]);

  await tab.submit("subscribe", { name: "notes", xpath: "/note" });
  await tab.lists("#events-range", ["None yet"]);
  await tab.drop("later.xml", "<note/>");
  await tab.lists("#events :is(.opener, .notice)", ["3. later.xml"]);
  await node.send("DELETE", "subscriptions/notes");
  await tab.lists("#watched, #events li, #subscriptions li", ["Events"]);
});
