// The hub's page, against a made-up hub.
import assert from "node:assert/strict";
import test from "node:test";
import {
  assertSound,
  chart,
  drag,
  hasCount,
  hover,
  panel,
  refreshUntil,
  shows,
  stat,
  withPage,
} from "./support/browser.js";
import { HOSTILE } from "./support/made-up-cards.js";
import { BASE, MadeUpHub, NOW } from "./support/made-up-hub.js";

const link = (page, name) => page.getByRole("link", { name, exact: true });
const button = (page, name) => page.getByRole("button", { name });
const REFUSALS = { expectsRefusals: true };

test("the map loads a page of nodes at a time, and says each one's state in words", () =>
  withPage(async (page) => {
    await new MadeUpHub(1100).open(page);
    await link(page, "gpu003 · Critical · drained").hover();
    await shows(page.getByRole("tooltip"), "gpuward: gpu.xid GPU 3 (Xid 48)");
    await hasCount(page.locator(".tile"), 512);
    await link(page, "gpu008 · Unknown · agent silent").waitFor();
    for (const first of ["gpu513", "gpu1025"]) {
      await panel(page, "Nodes").getByRole("button", { name: "Next" }).click();
      await shows(page.locator(".row-name"), first);
    }
    await page.reload();
    await hasCount(page.locator(".tile"), 1100 - 1024);
    await button(page, "Drained 24").click();
    await hasCount(page.locator(".tile"), 24);
    await page.getByLabel("Find a node").fill("gpu010");
    await hasCount(page.locator(".tile"), 1);
    await page.locator(".tile").click();
    await shows(panel(page, "Drain"), /Drained by someone else.*new cable on Monday/s);
  }));

test("a node that is left in observe mode stands out, and its page says what it ignores", () =>
  withPage(async (page) => {
    await new MadeUpHub(100).open(page);
    const agents = panel(page, "Agents");
    await shows(agents, /99 nodes enforce mode.*and 91 more.*1 node observe mode.*ignoring fabric.link_errors/s);
    await assertSound(page);
    await agents.getByRole("link", { name: "gpu002" }).click();
    await shows(page.locator(".heading"), /Mode\s*observe\s*Ignored rules\s*fabric.link_errors/i);
  }));

test("a finding opens on its evidence and runbook, and stays open through a refresh and an outage", () =>
  withPage(async (page) => {
    const hub = new MadeUpHub();
    await page.clock.install();
    await hub.open(page);
    const findings = panel(page, "Open findings");
    await findings.getByText("Xid 48").click();
    await shows(findings, /Reset GPU.*code: 48.*The code decides.*nvidia-bug-report\.sh/s);
    await page.getByLabel("Find a node").fill("gpu00");
    await hasCount(page.locator(".tile"), 9);

    hub.isAway = true;
    await refreshUntil(page, page.getByRole("alert").filter({ hasText: /store does not answer.*out of date/ }));
    hub.isAway = false;
    hub.nodes[0].verdict = "critical";
    await refreshUntil(page, stat(page, "Critical").filter({ hasText: /Critical\s*2/ }));
    assert.equal(await page.getByRole("alert").count(), 0);
    assert.equal(await page.locator(".tile").count(), 9);
    assert.match(await findings.innerText(), /The code decides/);
  }, REFUSALS));

test("jobs are paged and searched, and a selection outlasts both", () =>
  withPage(async (page) => {
    await new MadeUpHub().open(page, "#/jobs");
    await page.getByLabel("Select job 4990").check();
    await button(page, "Next").click();
    await page.getByLabel("Select job 4950").check();
    await page.getByRole("searchbox").fill("cfd");
    await page.getByLabel("Select job 4999").check();
    await hasCount(page.locator("tbody tr"), 40);
    assert.equal(await link(page, "Workflow card").getAttribute("href"), "#/cards?jobs=4990,4950,4999");
    await link(page, "Compare against 4990").click();
    await shows(panel(page, "Side by side"), /Job 4990.*Job 4950.*Job 4999/s);
    await page.goBack();
    assert.equal(await page.getByRole("searchbox").inputValue(), "cfd");
  }));

test("a node's page joins each GPU's series, keeps the gap, and zooms by asking again", () =>
  withPage(async (page) => {
    const hub = new MadeUpHub();
    await hub.open(page, "#/nodes/gpu003");
    await shows(panel(page, "Drain"), /Drained by gpuward.*code: 48/s);
    await shows(panel(page, "Actions"), "drained for Xid 48");
    await shows(panel(page, "Closed findings"), "Xid 79");
    assert.match(await hover(chart(page, "Memory"), [0.9, 0.5]), /GPU 0\s+(5[7-9]|60)\.\d GiB.*GPU 7/s);
    assert.equal(await chart(page, "Memory").locator(".line").count(), 8);
    assert.match(await hover(chart(page, "Power"), [0.5, 0.5]), /GPU 0\s+no samples/);
    await button(page, "GPU 6").click();
    assert.doesNotMatch(await hover(chart(page, "Power"), [0.9, 0.5]), /GPU [^6]/);
    const asked = page.waitForRequest(
      (request) => Number(new URL(request.url()).searchParams.get("from")) > NOW - 1900,
    );
    await drag(chart(page, "Power"), [0.5, 0.5], [0.75, 0.5]);
    assert.ok(Number(new URL((await asked).url()).searchParams.get("to")) < NOW - 800);
  }));

test("a signed link's token leaves the address, outlasts a reload, and shows a user only their jobs", () =>
  withPage(async (page) => {
    const hub = Object.assign(new MadeUpHub(), { token: "a.b-c_d" });
    hub.session.role = "user";
    await hub.open(page, "#/jobs/5000?attempt=1&token=a.b-c_d");
    await panel(page, "Roofline").waitFor();
    assert.equal(page.url(), `${BASE}#/jobs/5000?attempt=1`);
    assert.ok(hub.requests.includes("/jobs/5000/card?attempt=1"));
    await page.reload();
    await panel(page, "Roofline").waitFor();
    assert.equal(await page.locator("a[href*='nodes'], a[href*='findings']").count(), 0);
    await page.goto(`${BASE}#/`);
    await page.getByLabel("Select job 5000").waitFor();
    assert.deepEqual(
      hub.requests.filter((call) => !/^\/(session|rules|jobs)/.test(call)),
      [],
    );
  }));

test("a refusal says how to get a link, and a new link works in the same tab", () =>
  withPage(async (page) => {
    await Object.assign(new MadeUpHub(), { token: "new" }).open(page, "#/?token=old");
    await shows(page.getByRole("alert"), /link has expired.*gpuward report JOB --link.*gpuward status --link/);
    await page.goto(`${BASE}#/jobs/1?token=new`);
    await shows(page.getByRole("alert"), "There is no /jobs/1/card");
  }, REFUSALS));

test("a running job's card follows the job, and keeps its zoom", () =>
  withPage(async (page) => {
    const hub = new MadeUpHub();
    hub.card.final = false;
    await page.clock.install();
    await hub.open(page, "#/jobs/5000");
    await shows(panel(page, "Verdict"), "figures so far");
    await drag(chart(page, "Power"), [0.5, 0.5], [0.75, 0.5]);
    Object.assign(hub.card, { final: true, headline: "It is over." });
    await refreshUntil(page, page.getByText("It is over."));
    assert.equal(await button(page, "Reset zoom").count(), 2);
  }));

test("on a phone every page fits, keeps hostile text as text, and is labelled if simulated", () =>
  withPage(
    async (page) => {
      const hub = new MadeUpHub(100);
      const node = hub.nodes[2];
      hub.session.cluster = "simulated";
      hub.jobs[0].name = hub.card.job.name = node.drain.reason = node.findings[0].summary = HOSTILE;
      await hub.open(page, "#/nowhere");
      for (const hash of ["#/", "#/jobs", "#/findings", "#/nodes/gpu003", "#/jobs/5000"]) {
        await page.goto(BASE + hash);
        await page.reload();
        await shows(page.locator("main"), "<img src=x");
        await shows(page.getByRole("banner"), "Simulated hardware");
        assert.equal(await page.locator("img").count(), 0);
        await assertSound(page);
      }
    },
    { viewport: { width: 375, height: 700 } },
  ));

test("the fabric of 2,000 nodes fits the window, and its bad links can be reached by keyboard", () =>
  withPage(async (page) => {
    await new MadeUpHub(2000).open(page, "#/fabric");
    const map = panel(page, "InfiniBand switches");
    await map.getByRole("button", { name: "leaf3 · Warning", exact: true }).press("Enter");
    await shows(map.getByRole("status"), /32 NICs of gpu1 to gpu32.*leaf3 port 35: the link is narrow/s);
    assert.match(page.url(), /switch=leaf3$/);
    assert.equal(await map.locator(".switch").count(), 1260);
    assert.equal(await map.locator(".bad-link").count(), 1);
    assert.ok((await map.locator(".fabric-map").boundingBox()).height < 600);
    assert.ok((await map.locator(".switch rect").first().boundingBox()).width >= 12);
    await map.getByLabel("Find a switch").fill("LEAF502");
    await shows(map.getByRole("status"), HOSTILE);
    assert.equal(await panel(page, "Links").count(), 0);
    await page.setViewportSize({ width: 390, height: 800 });
    await page.waitForFunction(() => document.querySelector(".fabric-map svg").clientWidth < 390);
    await assertSound(page);
  }));
