// The table of hits, its CSV, the histogram and the paths.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./browser.js";
import { eventually, sample, startNode } from "./nodes.js";

const downFrom = (first, length) => Array.from({ length }, (_, index) => String(first - index));

test("the table sorts the whole answer, and its CSV has every row and no formula", async (t) => {
  const node = await startNode(t);
  await node.publishMany(45, (n) => `<row><size>${n}</size><sum>=${n}+1</sum></row>`);
  const tab = await open(t, node);
  await tab.submit("find", { xpath: "/row" });
  await tab.shows("#found", "20 of 45 found");
  await tab.shows("#hits tbody", /^n45.xml home/);
  for (const column of ["//size", "//sum"]) await tab.submit("add-column", { column });
  await tab.shows("#hits", "=45+1");
  const SIZES = "#hits td:nth-child(4)";
  await tab.press("#headings", "//size");
  await tab.lists(SIZES, downFrom(20, 20).reverse());
  await tab.press("#headings", "//size");
  await tab.lists(SIZES, downFrom(45, 20));
  await tab.page.reload();
  await tab.lists("[aria-sort=descending] .sorter", ["//size"]);
  await tab.shows("#axis", "a bar");
  await tab.press("#answer", "More");
  await tab.lists(SIZES, downFrom(45, 40));

  await tab.press("#answer", "Save CSV");
  const lines = ["//size,//sum", ...downFrom(45, 45).map((n) => `${n},'=${n}+1`), ""];
  assert.equal(String(await tab.saved("netx.csv")), lines.join("\r\n"));
  await tab.press("#headings", "Remove the column //size");
  await tab.lists("#headings .sorter", ["Published", "//sum"]);

  await tab.submit("find", { xpath: "//size = 1 and xs:integer(//sum) > 0" });
  await tab.shows("#doubts", "Left out: 1 document on which an XPath failed");
});

test("the histogram counts the whole answer, and a bar narrows it", async (t) => {
  const node = await startNode(t);
  await node.publishMany(600, (n) => `<note>early flood ${n}</note>`);
  const second = Math.floor(Date.now() / 1000);
  const tab = await open(t, node);
  await eventually(() => assert.ok(Math.floor(Date.now() / 1000) > second));
  await node.publish("<note>late flood</note>");
  await node.publish("<note>late storm</note>");
  await tab.submit("find", { words: "flood" });
  await tab.shows("#axis", "a bar");
  const counts = (await tab.texts("#bars button")).map(Number);
  assert.equal(
    counts.reduce((sum, count) => sum + count),
    601,
  );
  assert.equal(counts.at(-1), 1);
  await tab.press("#bars", await tab.page.$eval("#bars button:last-child", (bar) => bar.ariaLabel));
  await tab.lists("#found", ["1 found"]);
  await tab.shows("#hits", "late flood");
  await tab.page.reload();
  await tab.lists("#bars button", ["1"]);
  await tab.press("#find", "All time");
  await tab.shows("#found", "20 of 601 found");
});

test("paths and values are clicked into the filter and the table", async (t) => {
  const node = await startNode(t);
  for (const source of ["quake-deep.xml", "flood-warning.xml", "fog-advisory.xml", "storm-warning.xml"]) {
    await node.publish(sample(source), { source });
  }
  const awkward = `it's "so"`;
  await node.publish(`<note><a>${awkward}</a><b>two\nlines</b><c>${"long ".repeat(40)}</c></note>`);
  const tab = await open(t, node);
  await tab.press("#find", "Explore paths");
  await tab.shows("#paths-basis", "in 5 documents");
  await tab.press("#paths", "/alert/info");
  await tab.shows("#paths-basis", "in 3 documents");
  await tab.press("#paths", "Column for /alert/info/severity");
  await tab.press("#paths", "Fog");
  await tab.lists("#hits :is(.opener, .cell)", ["fog-advisory.xml", "Minor"]);
  assert.equal(await tab.value("find", "xpath"), "/alert/info and /alert/info/event = 'Fog'");

  await tab.submit("find", { xpath: "/note or /earthquake" });
  await tab.shows("#paths-basis", "in 2 documents");
  for (const value of [awkward, "two\nlines", `${"long ".repeat(24)}…`]) {
    await tab.press("#paths", value);
    await tab.shows("#paths-basis", "4 paths in 1 document");
  }
  assert.match(await tab.value("find", "xpath"), /\(\/note or \/earthquake\) and .*starts-with/);
});

test("the workbench says why a document misses a filter", async (t) => {
  const tab = await open(t, await startNode(t));
  await tab.submit("workbench", { xpath: "//info[severity = 'Extreme']", xml: sample("fog-advisory.xml") });
  await tab.shows("#verdict", "does not match");
  await tab.shows("#reasons", "`severity` is");
});
