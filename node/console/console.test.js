// The console in headless Chromium, on real nodes. NETX names the binary, CHROMIUM the browser, and SCREENSHOTS a
// folder for pictures.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

const binary = process.env.NETX ?? "../../target/debug/netx";
const home = mkdtempSync(join(tmpdir(), "netx-console-"));
const [OWN, ...OTHERS] = ["civil-defence", "weather", "police", "hospital", "radio", "transit"];
const TOKEN = "sesame";
const started = [];
let browser;

function netx(node, words, input = "") {
  return execFileSync(binary, ["--dir", join(home, node), ...words], {
    input,
    encoding: "utf8",
    stdio: "pipe",
  }).trim();
}

function start(node, flags) {
  netx(node, ["node", "--detach", "--http", "127.0.0.1:0", "--fanout", "2", "--label", node, ...flags]);
  started.push(node);
}

const samplePath = (name) => `../src/bin/netx/commands/demo/samples/${name}`;
const sample = (name) => readFileSync(samplePath(name), "utf8");

async function open(t, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(readFileSync(join(home, OWN, "api"), "utf8").trim());
  return page;
}

async function submit(page, form, fields) {
  for (const [name, value] of Object.entries(fields))
    await page.locator(`#${form} [name=${name}]`).fill(value);
  await page.locator(`#${form} button`).click();
}

async function signedIn(t, options) {
  const page = await open(t, options);
  await submit(page, "sign-in", { token: TOKEN });
  return page;
}

async function drop(page, name, text) {
  const dataTransfer = await page.evaluateHandle(
    ([name, text]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([text], name));
      return transfer;
    },
    [name, text],
  );
  await page.dispatchEvent("#drop", "drop", { dataTransfer });
}

const shows = (page, id, text) => page.locator(`#${id}`).getByText(text).first().waitFor();

async function photograph(page, name) {
  if (process.env.SCREENSHOTS)
    await page.screenshot({ path: join(process.env.SCREENSHOTS, name), fullPage: true });
}

before(async () => {
  start(OWN, ["--token", TOKEN]);
  for (const node of OTHERS) {
    start(node, ["--join", netx(OWN, ["invite"])]);
    netx(node, ["sub", "/alert", "--name", "alerts", "--detach"]);
  }
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({
    executablePath,
    args: ["--disable-background-networking", "--disable-quic"],
  });
});

after(async () => {
  await browser?.close();
  for (const node of started) netx(node, ["stop"]);
  rmSync(home, { recursive: true });
});

test("it asks for the token, and then shows the peers", async (t) => {
  const page = await open(t);
  await submit(page, "sign-in", { token: "guess" });
  await shows(page, "trouble", "the token is not this node's");
  await submit(page, "sign-in", { token: TOKEN });
  await shows(page, "peers", "hospital");
});

test("it subscribes, watches, publishes, draws the tree, finds and explains", async (t) => {
  const page = await signedIn(t);
  await submit(page, "subscribe", { name: "quakes", xpath: "//magnitude >" });
  await shows(page, "subscribe-error", "^");
  await submit(page, "subscribe", { name: "quakes", xpath: "//magnitude >= 6" });
  await shows(page, "watched", "quakes");
  await submit(page, "subscribe", {
    name: "severe",
    xpath: "//info[severity = 'Severe' or severity = 'Extreme']",
  });
  await shows(page, "watched", "severe");
  netx("weather", ["pub", ...["storm-warning.xml", "flood-warning.xml", "quake-deep.xml"].map(samplePath)]);
  await shows(page, "events", "flood-warning.xml from weather");
  assert.equal(JSON.parse(netx(OWN, ["subs", "--json"]).split("\n")[1]).acknowledged, 0);

  await drop(page, "fog-advisory.xml", sample("fog-advisory.xml"));
  await shows(page, "tree", "5 of 5 nodes have acknowledged");
  assert.equal(await page.locator("#tree circle").count(), 6);

  await submit(page, "find", { text: "flood OR storm" });
  await shows(page, "found", "2 found");
  await submit(page, "workbench", { xpath: "//info[severity = 'Extreme']", xml: sample("fog-advisory.xml") });
  await shows(page, "verdict", "does not match");
  await shows(page, "reasons", "`severity` is");
  await photograph(page, "console.png");

  await page.locator("#find select").selectOption("xpath");
  await submit(page, "find", { text: "//magnitude" });
  await page.locator("#hits").getByText("quake-deep.xml").click();
  await shows(page, "hits", "6.9</magnitude>");
});

test("documents and names stay text, on a narrow and dark screen too", async (t) => {
  const page = await signedIn(t, { viewport: { width: 390, height: 800 }, colorScheme: "dark" });
  const markup = "<img src='x' onerror='alert(1)'/>";
  await submit(page, "subscribe", { name: markup, xpath: "/note" });
  await shows(page, "watched", markup);
  await drop(page, `${markup}.xml`, `<note>${markup}<script>alert(2)</script></note>`);
  await page.locator("#events summary").click();
  await shows(page, "events", "<script>alert(2)</script>");
  await drop(page, "broken.xml", "<note>");
  await shows(page, "receipts", "ends too soon");
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  await photograph(page, "narrow.png");
});
