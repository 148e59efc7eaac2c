// Takes the manual's picture of the console. It is no test: `npm run picture` runs it.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { launch, open, quit } from "./browser.js";
import { sample, scratch, startNode } from "./nodes.js";

/** How many made-up earthquakes come in each second, which gives the histogram a shape. */
const SWARM = [1, 2, 1, 3, 9, 14, 11, 8, 6, 6, 4, 3, 3, 2, 1, 2];
const REGIONS = ["Outer islands", "Northmere coast", "Southquay"];

function earthquake(n) {
  const magnitude = (2 + 5 * ((n * 0.618) % 1) ** 3).toFixed(1);
  const facts = `<magnitude>${magnitude}</magnitude><depth>${5 + ((n * 37) % 90)}</depth>`;
  return `<earthquake>${facts}<region>${REGIONS[(n * n + (n >> 2)) % 3]}</region></earthquake>`;
}

before(launch);
after(quit);

test("the picture", async (t) => {
  const folder = scratch();
  const config = join(folder, "netx.toml");
  mkdirSync(join(folder, "outbox"));
  writeFileSync(config, `[[source]]\nname = "outbox"\nwatch = "outbox"`);
  const node = await startNode(t, "civil-defence", ["--fanout", "2", "--config", config]);
  const weather = await node.invite(t, "weather", { may: ["read", "publish"], publishes: "/alert" });
  const seismic = await node.invite(t, "seismic", { may: ["read", "publish"] });
  const radio = await node.invite(t, "radio", { may: ["read"] });
  const hospital = await node.invite(t, "hospital", { may: ["read"] });
  for (const member of [weather, seismic, radio, hospital])
    await member.subscribe("alerts", { xpath: "/alert" });
  await node.subscribe("alerts", { xpath: "//info[severity = 'Severe' or severity = 'Extreme']" });
  await node.subscribe("quakes", { xpath: "//magnitude >= 6" });
  await weather.publish(sample("storm-warning.xml"), { source: "storm-warning.xml" });
  const flood = sample("flood-warning.xml");
  const replaces = await weather.publish(flood, { source: "flood-warning.xml", "meta.zone": "north" });
  let count = 0;
  for (const length of SWARM) {
    const next = () => seismic.publish(earthquake(++count), { source: `quake-${count}.xml` });
    await Promise.all([setTimeout(1000), ...Array.from({ length }, next)]);
  }
  await weather.publish(flood.replace("noon", "ten"), { source: "flood-update.xml", replaces });

  const tab = await open(t, node);
  await tab.drop("fog-advisory.xml", sample("fog-advisory.xml"));
  await tab.shows("#tree", "4 of 4 nodes");
  await tab.submit("workbench", { xpath: "//info[severity = 'Extreme']", xml: sample("fog-advisory.xml") });
  await tab.fill("find", { xpath: "/earthquake" });
  await tab.press("#find", "Explore paths");
  for (const name of ["magnitude", "region"]) await tab.press("#paths", `Column for /earthquake/${name}`);
  await tab.shows("#hits .cell", "Southquay");
  await tab.press("#headings", "/earthquake/magnitude");
  await tab.press("#headings", "/earthquake/magnitude");
  await tab.shows("#found", `of ${count} found`);
  await tab.shows("#axis", "a bar");
  await tab.page.mouse.move(0, 0);
  await tab.page.screenshot({ path: "../../docs/console.png", fullPage: true });
});
