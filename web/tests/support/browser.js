import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const SKIPPED = 77;
const OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const path = ["chromium", "chromium-browser"]
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find(existsSync);
  if (path) return path;
  console.error("There is no chromium on PATH. On Debian: apt-get install chromium");
  process.exit(process.env.CI === "true" ? 1 : SKIPPED);
}

const executablePath = findChromium();

/** Runs `use` on a page in a browser of its own, and fails if the page threw or logged an error. */
export async function withPage(use, options = {}) {
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", ...OFFLINE] });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, timezoneId: "UTC", ...options });
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("console", (message) => {
      const isExpected = options.expectsRefusals && message.text().startsWith("Failed to load resource");
      if (message.type() === "error" && !isExpected) errors.push(message.text());
    });
    await use(page);
    assert.deepEqual(errors, []);
  } finally {
    await browser.close();
  }
}

export const panel = (page, title) => page.getByRole("region", { name: title, exact: true });
export const chart = (page, title) => page.getByRole("figure", { name: title, exact: true });

/** Waits until the text is there. */
export const shows = (locator, text) => locator.filter({ hasText: text }).first().waitFor();

export async function hasCount(locator, count) {
  if (count > 0) await locator.nth(count - 1).waitFor();
  await locator.nth(count).waitFor({ state: "detached" });
  if (count > 0) await locator.nth(count - 1).waitFor();
}

export const stat = (page, label) => page.locator(".stat").filter({ has: page.getByText(label, { exact: true }) });

async function pointAt(locator, [x, y]) {
  await locator.scrollIntoViewIfNeeded();
  const box = await locator.boundingBox();
  await locator.page().mouse.move(box.x + x * box.width, box.y + y * box.height);
}

/** The tooltip's text at fractions of a chart's plot. */
export async function hover(figure, at) {
  await pointAt(figure.locator(".brush"), at);
  await figure.page().evaluate(() => new Promise(requestAnimationFrame));
  return figure.getByRole("tooltip").innerText();
}

export async function drag(figure, from, to) {
  await pointAt(figure.locator(".brush"), from);
  await figure.page().mouse.down();
  await pointAt(figure.locator(".brush"), to);
  await figure.page().mouse.up();
}

export async function assertSound(page) {
  assert.doesNotMatch(await page.locator("main").innerText(), /\b(NaN|undefined|null|Infinity|Invalid Date)\b/);
  const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert.ok(overflow <= 0, `the page is ${overflow} px wider than the window`);
}

/** Runs the page's timers on, until what the next refresh brings is there. */
export async function refreshUntil(page, locator) {
  for (let turns = 0; (await locator.count()) === 0; ++turns) {
    assert.ok(turns < 1000, `${locator} never came`);
    await page.clock.fastForward(20_000);
  }
}
