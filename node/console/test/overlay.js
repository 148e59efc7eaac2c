// Members, trees and sources.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { open } from "./browser.js";
import { scratch, startNode } from "./nodes.js";

test("members show their rights, and one that is down keeps its label and makes answers incomplete", async (t) => {
  const node = await startNode(t);
  const weather = await node.invite(t, "weather", { may: ["read", "publish"], publishes: "/note" });
  await node.invite(t, "town", { may: ["read"], reads: "//zone = 'A'" });
  await node.subscribe("notes", { xpath: "/note" });
  await weather.subscribe("notes", { xpath: "/note" });
  await weather.publish("<note>theirs</note>", { source: "theirs.xml" });
  await node.publish("<note>ours</note>", { source: "ours.xml" });
  const tab = await open(t, node);
  await tab.shows("#members", /home \w{8} up read, publish, invite, admin/);
  await tab.shows("#members", /town \w{8} up read reads only \/\/zone = 'A' 127.0.0.1:\d+, invited by home/);
  await tab.shows("#members", /weather \w{8} up read, publish publishes only \/note/);
  await tab.submit("find", { xpath: "/note" });
  await tab.shows("#axis", "a bar");
  await tab.press("#hits", "theirs.xml");
  await tab.lists("#hits .viewer button", ["Save"]);
  await tab.press("#hits", "ours.xml");
  await tab.shows("#hits", "<note>ours</note>");
  await tab.press("#hits", "Tree");
  await tab.shows("#tree", "2 of 2 nodes have acknowledged");

  weather.signal("SIGTERM");
  await tab.shows("#members", /weather \w{8} down/);
  await tab.page.reload();
  await tab.shows("#events", "theirs.xml from weather");
  await tab.shows("#tree", "2 of 2 nodes have acknowledged");
  assert.match(await tab.page.$eval("#tree svg", (tree) => tree.textContent), /weather/);
  await tab.shows("#doubts", "Incomplete: documents may be missing. These did not answer in full: weather.");
  await tab.press("#answer", "Save CSV");
  assert.match(String(await tab.saved("netx-incomplete.csv")), /ours\.xml/);
  await tab.shows("#csv-note", "incomplete");
  await tab.photograph("incomplete");
});

test("a tree is drawn for any document of this node, by the start of its id", async (t) => {
  const node = await startNode(t);
  const id = await node.publish("<note/>");
  const tab = await open(t, node);
  await tab.submit("trace", { document: "0".repeat(64) });
  await tab.shows("#tree-error", /\w/);
  await tab.submit("trace", { document: id.slice(0, 8) });
  await tab.lists("#tree figcaption, #tree-error", [`${id.slice(0, 8)}: no node wanted it`]);
});

test("sources say when they were read, and why they fail", async (t) => {
  const feed = createServer((_, reply) => reply.writeHead(503).end()).listen(0, "127.0.0.1");
  t.after(() => feed.close());
  await once(feed, "listening");
  const folder = scratch();
  mkdirSync(join(folder, "inbox"));
  const config = join(folder, "netx.toml");
  const sources = [
    `[[source]]\nname = "inbox"\nwatch = "inbox"`,
    `[[source]]\nname = "warnings"\nfeed = "http://127.0.0.1:${feed.address().port}/"`,
  ];
  writeFileSync(config, sources.join("\n"));
  const tab = await open(t, await startNode(t, "home", ["--config", config]));
  await tab.shows("#sources li", /^inbox read \d{4}-.* working$/m);
  await tab.shows("#sources li", /^warnings never read failing Failed .*503/m);
  await tab.photograph("sources");
});
