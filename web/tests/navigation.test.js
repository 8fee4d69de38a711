// Getting around the hub's page: by its address, by keyboard and on a phone. The hub is made up.
import assert from "node:assert/strict";
import test from "node:test";
import { assertSound, chart, drag, hasCount, hover, panel, refreshUntil, shows, withPage } from "./support/browser.js";
import { START } from "./support/made-up-cards.js";
import { straggler } from "./support/made-up-diagnoses.js";
import { BASE, MadeUpHub } from "./support/made-up-hub.js";

const button = (page, name) => page.getByRole("button", { name, exact: true });
const queryOf = (page) => Object.fromEntries(new URLSearchParams(page.url().split("?")[1]));
const inSight = (page, title) =>
  page.waitForFunction((label) => {
    const { top, bottom } = document.querySelector(`[aria-label="${label}"]`).getBoundingClientRect();
    return top < innerHeight && bottom > 0;
  }, title);

test("a card's zoom, measure and scroll position outlast a reload and the Back button", () =>
  withPage(async (page) => {
    await new MadeUpHub().open(page, "#/jobs/5000");
    await button(page, "Utilisation").first().click();
    await drag(chart(page, "Power"), [0.5, 0.5], [0.75, 0.5]);
    const reading = await hover(chart(page, "Power"), [0.1, 0.5]);
    const scroll = await page.waitForFunction(() => history.state?.scroll === scrollY && scrollY);
    const top = await scroll.jsonValue();
    for (const leave of [() => page.reload(), () => page.goto(`${BASE}#/findings`).then(() => page.goBack())]) {
      await leave();
      await page.waitForFunction((wanted) => scrollY === wanted, top);
      await chart(page, "Utilisation of each GPU over time").waitFor();
      assert.equal(await hover(chart(page, "Power"), [0.1, 0.5]), reading);
    }
    for (const zoom of ["0,1e300", "5,5", "-9,x", "9e9,1e10"]) {
      await page.goto(`${BASE}#/jobs/5000?zoom=${zoom}&rows=${zoom}&gpus=${zoom}`);
      await chart(page, "Power").waitFor();
      await assertSound(page);
    }
  }));

test("each time in a diagnosis leads to that GPU's chart at that time, for an operator and for a user", () =>
  withPage(async (page) => {
    const hub = Object.assign(new MadeUpHub(), { diagnosis: straggler({ ranks: 16, slow: 5 }) });
    await hub.open(page, "#/jobs/5000/why");
    await panel(page, "Timeline").waitFor();
    assert.equal(await page.locator("main time").count(), await page.locator("main a > time").count());
    await panel(page, "Timeline").getByRole("link", { name: "10:10:10" }).click();
    await hasCount(chart(page, "Power").locator(".line"), 1);
    assert.match(page.url(), /#\/nodes\/gpu001\?gpu=5&/);
    assert.match(await hover(chart(page, "Power"), [0.01, 0.5]), /10:05:1\d\s+GPU 5/);
    await page.reload();
    await chart(page, "Power").locator("line.mark").waitFor({ state: "attached" });

    hub.session.role = "user";
    await page.goto(`${BASE}#/jobs/5000/why`);
    await page.reload();
    await panel(page, "Diagnosis").getByRole("link", { name: "10:10:00" }).click();
    await shows(page.locator(".heatmap text"), "gpu001 GPU 5");
    assert.deepEqual(queryOf(page), { attempt: "0", at: String(START + 600), node: "gpu001", gpu: "5" });
    await inSight(page, "Each GPU over time");
    assert.equal(await page.locator(".heatmap text", { hasText: "GPU" }).count(), 1);
    await button(page, "Reset zoom").first().click();
    await shows(page.locator(".heatmap text"), "gpu001 GPU 0");
  }));

test("a node's period can be any range", () =>
  withPage(async (page) => {
    await new MadeUpHub().open(page, "#/nodes/gpu001");
    await chart(page, "Power").waitFor();
    await page.getByLabel("From").fill("2025-03-01T08:00");
    await page.getByLabel("To", { exact: true }).fill("2025-03-03T08:00");
    await shows(chart(page, "Power").locator("text"), "2 Mar");
    assert.equal(queryOf(page).zoom, "1740816000,1740988800");
  }));

test("charts are read and zoomed, and jobs are paged and compared, by keyboard", () =>
  withPage(async (page) => {
    await new MadeUpHub().open(page, "#/jobs/5000");
    await chart(page, "Power").getByRole("application").press("Home");
    await shows(page.getByRole("tooltip"), /After 1m.* W/s);
    await page.keyboard.press("Enter");
    assert.match(queryOf(page).zoom, /^0,38\d\d$/);
    await page.keyboard.press("Escape");
    assert.equal(queryOf(page).zoom, undefined);
    await page.locator(".heatmap").getByRole("application").press("ArrowDown");
    await shows(page.getByRole("tooltip"), "GPU 1");

    await page.goto(`${BASE}#/jobs`);
    await button(page, "Next").press("Enter");
    await page.getByLabel("Select job 4950").waitFor();
    await page.keyboard.press("Enter");
    await page.getByLabel("Select job 4900").press("Space");
    await page.getByLabel("Select job 4899").press("Space");
    await page.reload();
    await page.getByLabel("Select job 4899").press("Tab");
    for (const key of ["Enter", "Tab", "Enter"]) await page.keyboard.press(key);
    await shows(panel(page, "Side by side"), /Job 4900.*Job 4899/s);
  }));

test("each attempt of a requeued job and each task of an array has its own links", () =>
  withPage(async (page) => {
    const hub = new MadeUpHub();
    Object.assign(hub.jobs[0], { attempt: 1 });
    Object.assign(hub.jobs[1], { id: "5000", state: "REQUEUED" });
    Object.assign(hub.jobs[2], { array_job_id: "4990", array_task_id: "7" });
    await hub.open(page, "#/jobs");
    await shows(page.locator("tbody tr").first(), "requeue 1");
    const targets = await page
      .getByRole("link", { name: /^Diagnosis/ })
      .evaluateAll((links) => links.map(({ hash }) => hash));
    assert.deepEqual(targets.slice(0, 3), [
      "#/jobs/5000/why?attempt=1",
      "#/jobs/5000/why?attempt=0",
      "#/jobs/4998/why?attempt=0",
    ]);
    await page.getByRole("link", { name: "4990_7 notebook" }).click();
    await panel(page, "Roofline").waitFor();
    assert.ok(hub.requests.includes("/jobs/4998/card?attempt=0"));
  }));

test("a link that expires while its page is open says so, and a new one returns to the same view", () =>
  withPage(
    async (page) => {
      const hub = Object.assign(new MadeUpHub(), { token: "old" });
      await page.clock.install();
      await hub.open(page, "#/jobs?q=cfd&token=old");
      await hasCount(page.locator("tbody tr"), 40);
      hub.token = "new";
      await refreshUntil(page, page.getByRole("alert").filter({ hasText: "link has expired" }));
      await page.getByLabel("Token or signed link").fill(`${BASE}#/?token=new`);
      await button(page, "Sign in").click();
      await hasCount(page.getByRole("alert"), 0);
      await hasCount(page.locator("tbody tr"), 40);
    },
    { expectsRefusals: true },
  ));

test("at every width a job's verdict and its diagnosis are in sight, and no tab breaks inside a word", () =>
  withPage(async (page) => {
    await new MadeUpHub().open(page, "#/jobs");
    for (const width of [320, 390, 700, 960, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      const row = page.locator("tbody tr").nth(5);
      for (const part of [row.getByRole("link", { name: /^Diagnosis/ }), row.locator(".verdict span")]) {
        const box = await part.boundingBox();
        assert.ok(box.width > 20 && box.x + box.width <= width, `${part} at ${width} px`);
      }
      for (const tab of await page.locator("nav a").all()) assert.ok((await tab.boundingBox()).height <= 50);
      await assertSound(page);
    }
  }));
