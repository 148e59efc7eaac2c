// The console in a headless browser. BROWSER is `chromium` or `firefox`, CHROMIUM and FIREFOX name their programs, and
// SCREENSHOTS a folder for pictures.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import puppeteer from "puppeteer-core";
import { eventually, scratch, TOKENS } from "./nodes.js";

const NAME = process.env.BROWSER === "firefox" ? "firefox" : "chromium";
export const IS_FIREFOX = NAME === "firefox";

const downloadPath = scratch();
let browser;
/** The tests take turns in one, since a new one costs a second or more. */
let page;

export async function launch() {
  const program = IS_FIREFOX ? (process.env.FIREFOX ?? "firefox-esr") : (process.env.CHROMIUM ?? "chromium");
  browser = await puppeteer.launch({
    browser: IS_FIREFOX ? "firefox" : "chrome",
    executablePath: execFileSync("which", [program], { encoding: "utf8" }).trim(),
    // Chromium's sandbox does not start as root or in most containers, and only the console's pages are opened.
    args: IS_FIREFOX ? [] : ["--no-sandbox", "--disable-quic"],
  });
  const context = await browser.createBrowserContext({ downloadBehavior: { policy: "allow", downloadPath } });
  page = await context.newPage();
}

export function quit() {
  return browser?.close();
}

/** Runs in the page. What is hidden is left out, as it is for a user. */
function visibleTexts(selector) {
  const visible = [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
  // biome-ignore lint/performance/useDomNodeTextContent: it is the rendered text that matters
  return visible.map((it) => it.innerText.replace(/\s+/g, " ").trim());
}

/** Runs in the page. */
function findControl(within, name) {
  const controls = [...document.querySelectorAll(`:is(${within}) button`)];
  const isUsable = (it) => it.checkVisibility() && it.ariaDisabled !== "true";
  const names = (it) => [it.ariaLabel ?? it.textContent, it.firstChild?.textContent];
  return controls.find((it) => isUsable(it) && names(it).includes(name));
}

/** What a user can do and see. Each step waits until it is possible. */
class Tab {
  /** The questions that the page has asked, and whether to agree to the next. */
  questions = [];
  agrees = true;

  constructor(page) {
    this.page = page;
    page.on("dialog", (dialog) => {
      this.questions.push(dialog.message());
      return this.agrees ? dialog.accept() : dialog.dismiss();
    });
  }

  texts(selector) {
    return this.page.evaluate(visibleTexts, selector);
  }

  shows(selector, wanted) {
    return eventually(async () => {
      const text = (await this.texts(selector)).join("\n");
      const isThere = wanted instanceof RegExp ? wanted.test(text) : text.includes(wanted);
      assert.ok(isThere, `${selector} lacks ${wanted}, and has: ${text.slice(0, 1000)}`);
    });
  }

  lists(selector, wanted) {
    return eventually(async () => assert.deepEqual(await this.texts(selector), wanted));
  }

  control(within, name) {
    return eventually(async () => {
      const control = (await this.page.evaluateHandle(findControl, within, name)).asElement();
      assert.ok(control, `${within} has no button ${name}`);
      return control;
    });
  }

  async press(within, name) {
    const control = await this.control(within, name);
    await control.evaluate((it) => it.scrollIntoView({ block: "center", inline: "center" }));
    await control.click();
  }

  value(form, name) {
    return this.page.$eval(`#${form} [name=${name}]`, (input) => input.value);
  }

  /** As by pasting. */
  async fill(form, fields) {
    for (const [name, value] of Object.entries(fields)) {
      const selector = `#${form} [name=${name}]`;
      await this.lists(selector, [""]);
      const paste = (input, value) => {
        input.value = value;
        input.dispatchEvent(new Event("input"));
      };
      await this.page.$eval(selector, paste, value);
    }
  }

  async submit(form, fields) {
    await this.fill(form, fields);
    await this.press(`#${form}`, (await this.texts(`#${form} [type=submit]`))[0]);
  }

  async drop(name, text) {
    await this.shows("#drop", "Drop");
    const drop = (zone, name, text) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([text], name));
      zone.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    };
    await this.page.$eval("#drop", drop, name, text);
  }

  /** Takes a file out of the downloads. */
  async saved(name) {
    const path = join(downloadPath, name);
    const bytes = await eventually(() => {
      // Firefox reserves the name with an empty file.
      const bytes = readFileSync(path);
      assert.ok(bytes.length > 0);
      return bytes;
    });
    rmSync(path);
    return bytes;
  }

  async photograph(name) {
    const folder = process.env.SCREENSHOTS;
    if (folder) await this.page.screenshot({ path: join(folder, `${NAME}-${name}.png`), fullPage: true });
  }
}

/** The test fails if the page throws, or breaks its content security policy. */
export async function open(t, node, { token = TOKENS.full, width = 1280, height = 900 } = {}) {
  const tab = new Tab(page);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Content.Security|Trusted/.test(line.text()) && faults.push(line.text()));
  t.after(async () => {
    // A later node may get the same port.
    await page.evaluate(() => sessionStorage.clear());
    await page.goto("about:blank");
    for (const event of ["pageerror", "console", "dialog", "response"]) page.off(event);
    assert.deepEqual(faults, []);
  });
  await page.setViewport({ width, height });
  await page.goto(node.url);
  if (token) {
    await tab.submit("sign-in", { token });
    await tab.shows("#sign-out", "Sign out");
  }
  return tab;
}
