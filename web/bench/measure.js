// Times the page for `annal-bench page`, which has loaded the store. Usage: measure.js year|million URL TURNS
//
// A time runs from the user's action until the frame with the server's answer has been drawn.

import { chromium, expect } from "@playwright/test";
import { launchOptions, serveOwnBuild } from "../chromium.js";

const [store, url = "", turns] = process.argv.slice(2);
const browser = await chromium.launch(launchOptions);
const viewport = { width: 1440, height: 900 };
/** @type {{action: string, millis: number[], target?: number}[]} */
const timings = [];

/**
 * The first turn warms up.
 * @param {{action: string, target?: number}} what
 * @param {(turn: number) => Promise<number>} time
 */
async function repeat(what, time) {
  const millis = [];
  for (let turn = 0; turn <= Number(turns); turn++) millis.push(await time(turn));
  timings.push({ ...what, millis: millis.slice(1) });
}

/**
 * Runs in the page. It notes when an element has been drawn after a reply from a route, in milliseconds since an
 * event or else since the navigation began.
 * @param {{event?: string, route: string, selector: string}} awaited
 */
function stopwatch({ event, route, selector }) {
  let start = event ? Infinity : 0;
  if (event) delete document.documentElement.dataset.millis;
  performance.clearResourceTimings();
  if (event) addEventListener(event, ({ timeStamp }) => (start = timeStamp), { capture: true, once: true });
  const look = () => {
    const hasReply = performance
      .getEntriesByType("resource")
      .some((it) => it.name.includes(route) && it.startTime >= start);
    if (!hasReply || !document.querySelector(selector)) requestAnimationFrame(look);
    // The next task runs once this frame has been painted.
    else setTimeout(() => (document.documentElement.dataset.millis = String(performance.now() - start)));
  };
  requestAnimationFrame(look);
}

/** @param {import("@playwright/test").Page} page */
async function stopped(page) {
  const noted = await page.waitForFunction(() => document.documentElement.dataset.millis, null, {
    polling: 250,
  });
  return Number(await noted.jsonValue());
}

async function zooms() {
  const page = await browser.newPage({ viewport, timezoneId: "UTC" });
  const drawn = ".chart[aria-busy=false] canvas";
  for (const [name, share] of Object.entries({
    "nine months": 0.75,
    "a month": 1 / 12,
    "three days": 3 / 365,
  })) {
    await repeat({ action: `Zoom ten points from a year to ${name}`, target: 200 }, async (turn) => {
      await page.goto("about:blank");
      await serveOwnBuild(page);
      await page.goto(`${url}/#trend?path=root.plant.main.*&from=2025-01-01&to=2026-01-01`);
      await expect(page.locator(".limit").filter({ hasText: /\d/ })).toHaveCount(20, { timeout: 60_000 });
      const { x = NaN, y = NaN, width = NaN } = (await page.locator(".u-over").boundingBox()) ?? {};
      // No two turns ask for the same range.
      const left = x + 1 + ((turn * 0.618) % 1) * (1 - share) * (width - 2);
      await page.mouse.move(left, y + 50);
      await page.mouse.down();
      await page.mouse.move(left + share * width, y + 50);
      await page.unrouteAll();
      await page.waitForTimeout(300);
      await page.evaluate(stopwatch, { event: "pointerup", route: "mode=plot", selector: drawn });
      await page.mouse.up();
      const millis = await stopped(page);
      await expect(page.locator(".limit").filter({ hasText: /^[5-8]\d/ })).toHaveCount(20);
      return millis;
    });
  }
}

async function browsing() {
  await repeat({ action: "First screen of a million series, nothing cached" }, async () => {
    const page = await browser.newPage({ viewport });
    await page.addInitScript(stopwatch, { route: "/tree", selector: ".tree .row" });
    await page.goto(url);
    const millis = await stopped(page);
    await page.close();
    return millis;
  });
  const page = await browser.newPage({ viewport });
  await page.goto(url);
  for (const [words, matches] of Object.entries({
    "site42 pump77 temp99": "1 match",
    "host42-77": "100 matches",
    temp: "500,000",
  })) {
    await repeat({ action: `Search them for \`${words}\`` }, async () => {
      await page.getByRole("searchbox").clear();
      await page.evaluate(stopwatch, {
        event: "input",
        route: "/search",
        selector: ".results[aria-busy=false] .row",
      });
      await page.keyboard.insertText(words);
      const millis = await stopped(page);
      await expect(page.getByRole("status")).toContainText(matches);
      return millis;
    });
  }
}

await (store === "year" ? zooms() : browsing());
await browser.close();
console.log(JSON.stringify(timings));
