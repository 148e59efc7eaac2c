// Tokens, and a node that falls silent.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./browser.js";
import { startNode, TOKENS } from "./nodes.js";

test("a token with curly quotes, or a wrong one, gets another try", async (t) => {
  const tab = await open(t, await startNode(t), { token: null });
  await tab.submit("sign-in", { token: `“${TOKENS.full}”` });
  await tab.shows("#sign-in-error", "curly quotes");
  await tab.page.reload();
  await tab.submit("sign-in", { token: "guess" });
  await tab.shows("#sign-in-error", "the token is not this node's");
  await tab.lists("section", []);
  await tab.submit("sign-in", { token: ` ${TOKENS.full} ` });
  await tab.shows("#node-label", "home");
  await tab.lists("#sign-in, #access, #trouble", []);
});

test("a lesser token is marked, gets only what it may do, and can sign out", async (t) => {
  const node = await startNode(t);
  await node.subscribe("notes", { xpath: "/note" });
  await node.publish("<note/>", { source: "first.xml" });
  const tab = await open(t, node, { token: TOKENS.read });
  const refused = [];
  tab.page.on("response", (reply) => reply.status() === 403 && refused.push(reply.url()));
  await tab.shows("#events", "1. first.xml");
  await node.send("PUT", "subscriptions/notes/aside/1", { failure: "no room" });
  await tab.shows("#letters", "no room");
  await tab.lists("#access", ["Read only"]);
  await tab.lists("#subscribe, #drop", []);
  await tab.lists("#subscriptions button, #letters button", ["notes", "1. first.xml"]);
  await tab.submit("find", { xpath: "/note" });
  await tab.shows("#found", "1 found");
  await tab.photograph("read-only");

  await tab.press("header", "Sign out");
  await tab.shows("#sign-in", "Sign in");
  assert.equal(await tab.page.evaluate(() => sessionStorage.length), 0);
  assert.doesNotMatch(await tab.page.content(), /first\.xml/);

  await tab.submit("sign-in", { token: TOKENS.publish });
  await tab.lists("#access", ["Publish only"]);
  await tab.drop("second.xml", "<note>2</note>");
  await tab.shows("#receipts", "matched 1");
  await tab.lists("h2", ["Publish"]);
  await tab.lists("main button", []);
  assert.deepEqual(refused, []);
});

test("a paused or stopped node is warned of within seconds, wherever the page is scrolled", async (t) => {
  const node = await startNode(t);
  const tab = await open(t, node, { height: 400 });
  await tab.shows("#members", "home");
  await tab.page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  const pausedAt = Date.now();
  node.signal("SIGSTOP");
  await tab.shows("#trouble", "The node has not answered since");
  assert.ok(Date.now() - pausedAt < 10_000);
  const place = await tab.page.$eval("#trouble", (it) => ({ top: it.getBoundingClientRect().top, scrollY }));
  assert.ok(place.scrollY > 200 && place.top >= 0 && place.top < 50, JSON.stringify(place));
  node.signal("SIGCONT");
  await tab.lists("#trouble", []);
  await node.kill();
  await tab.shows("#trouble", "The node has not answered since");
});

test("a hit and More can be tried again once the node is back", async (t) => {
  const node = await startNode(t);
  await node.publishMany(30, (n) => `<note>number ${n}</note>`);
  const tab = await open(t, node);
  await tab.submit("find", { xpath: "/note" });
  await tab.shows("#found", "20 of 30 found");
  await tab.shows("#axis", "a bar");
  await node.kill();
  await tab.shows("#trouble", "has not answered");
  await tab.press("#hits", "n30.xml");
  await tab.shows("#hits .viewer", "The node does not answer.");
  await tab.press("#answer", "More");
  await tab.shows("#more-error", "The node does not answer.");
  await node.start();
  await tab.lists("#trouble", []);
  await tab.press("#hits", "Try again");
  await tab.shows("#hits pre", "<note>number 30</note>");
  await tab.press("#answer", "More");
  await tab.lists("#found, #more-error", ["30 found"]);
  assert.equal(new Set(await tab.texts("#hits .opener")).size, 30);
});
