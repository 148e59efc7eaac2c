// Real nodes on loopback. NETX names the binary.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const inRepository = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));
const BINARY = process.env.NETX ?? inRepository("target/debug/netx");
const PATIENCE_MS = 20_000;

export const TOKENS = { full: "sesame", read: "only-look", publish: "only-post" };

export function sample(name) {
  return readFileSync(inRepository(`node/src/bin/netx/commands/demo/samples/${name}`), "utf8");
}

/** Repeats some assertions until they hold. */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await setTimeout(25);
    }
  }
}

const home = mkdtempSync(join(tmpdir(), "netx-console-"));
process.once("exit", () => rmSync(home, { recursive: true, maxRetries: 3 }));

export function scratch() {
  return mkdtempSync(join(home, "test-"));
}

class Node {
  #folder;
  #flags;
  #process;

  constructor(folder, flags) {
    this.#folder = folder;
    this.#flags = flags;
  }

  /** A later start has the same URL. */
  async start() {
    const file = join(this.#folder, "api");
    const address = this.url ? new URL(this.url).host : "127.0.0.1:0";
    const tokens = ["--token", TOKENS.full, "--read-token", TOKENS.read, "--publish-token", TOKENS.publish];
    const words = ["--dir", this.#folder, "node", "--http", address, ...tokens, ...this.#flags];
    let log = "";
    this.#process = spawn(BINARY, words, { stdio: ["ignore", "ignore", "pipe"] });
    this.#process.stderr.on("data", (text) => {
      log += text;
    });
    await once(this.#process, "spawn");
    await eventually(async () => {
      assert.ok(existsSync(file), log);
      this.url = readFileSync(file, "utf8").trim();
      this.id = (await this.call("GET", "status")).id;
    });
  }

  signal(name) {
    this.#process.kill(name);
  }

  async kill() {
    if (this.#process.kill("SIGKILL")) await once(this.#process, "exit");
  }

  async send(method, route, body) {
    const reply = await fetch(`${this.url}/v1/${route}`, {
      method,
      headers: { authorization: `Bearer ${TOKENS.full}` },
      body: body?.constructor === Object ? JSON.stringify(body) : body,
    });
    const text = await reply.text();
    assert.ok(reply.ok, text);
    return text;
  }

  async call(...request) {
    return JSON.parse(await this.send(...request));
  }

  subscribe(name, subscription) {
    return this.call("PUT", `subscriptions/${name}`, subscription);
  }

  async publish(xml, options = {}) {
    return (await this.call("POST", `documents?${new URLSearchParams(options)}`, xml)).id;
  }

  /** `make` gives the text of each, by its number from 1, which is also in the name of its source. */
  async publishMany(count, make) {
    const framed = Array.from({ length: count }, (_, index) => {
      const xml = make(index + 1);
      return `${JSON.stringify({ length: Buffer.byteLength(xml), source: `n${index + 1}.xml` })}\n${xml}\n`;
    });
    assert.doesNotMatch(await this.send("POST", "documents/batch", framed.join("")), /"error"/);
  }

  /** A receipt comes before the event does. */
  hasEvents(name, count) {
    return eventually(async () =>
      assert.equal((await this.call("GET", `subscriptions/${name}`)).last_seq, count),
    );
  }

  /** Starts another member, with a vouched label. */
  async invite(t, label, terms = {}) {
    const { ticket } = await this.call("POST", "invite", { label, ...terms });
    return startNode(t, label, ["--join", ticket]);
  }
}

/** It lasts as long as the test. */
export async function startNode(t, label = "home", flags = []) {
  const node = new Node(join(scratch(), "data"), ["--label", label, ...flags]);
  t.after(() => node.kill());
  await node.start();
  return node;
}
