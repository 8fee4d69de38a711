// The page, the file and the API's description, against the real hub.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { assertSound, chart, hover, panel, shows, stat, withPage } from "./support/browser.js";
import { openFile } from "./support/card-file.js";
import { startDemo } from "./support/demo.js";
import { assertDescribed, description, routeOf } from "./support/openapi.js";
import { scratch } from "./support/paths.js";

const demo = await startDemo();
const called = new Set();

/** Every answer that these tests get is held against the description. */
async function call(target, { status = 200, ...request } = {}) {
  const response = await fetch(`${demo.url}api/v1${target}`, request);
  const body = await response.json();
  assert.equal(response.status, status, `${target}: ${JSON.stringify(body)}`);
  assertDescribed(request.method ?? "get", target, status, body);
  called.add(routeOf(target.split("?")[0]));
  return body;
}

async function items(target) {
  const page = await call(target);
  assert.ok(page.items.length > 0, `${target} is empty`);
  return page.items;
}

await test("the real hub", async (suite) => {
  const nodes = await items("/nodes");
  const faulty = nodes.find(({ verdict }) => verdict === "critical");
  const finished = await items("/jobs?state=finished");
  const [running] = await items("/jobs?state=running");
  const pair = `${finished[0].id},${running.id}`;

  await suite.test("answers every route as openapi.json says", async () => {
    assert.deepEqual(await (await fetch(`${demo.url}api/v1/openapi.json`)).json(), description);
    for (const target of [
      "/session",
      "/status",
      `/nodes/${faulty.name}`,
      `/nodes/${faulty.name}/why?days=1`,
      `/cards?jobs=${pair}`,
      `/cards?jobs=${pair}&compare=true`,
    ])
      await call(target);
    for (const { id } of [...finished, running]) {
      await call(`/jobs/${id}`);
      await call(`/jobs/${id}/card`);
      await call(`/jobs/${id}/goodput`);
      await call(`/jobs/${id}/why`);
    }
    await call("/fabric");
    await call("/fabric/map");
    await call("/fabric/scan?ports=true");
    await call("/fabric/scan/accept", { method: "post" });
    await items("/fabric/links");
    await items("/fabric/switches");
    const [{ destination, qp }] = (await call("/fabric/drops?minutes=10")).drops;
    assert.equal((await items(`/fabric/endpoints?of=${destination.address}/${qp}`))[0].node, destination.node);
    for (const view of description.paths["/fleet/{view}"].get.parameters[0].schema.enum) await call(`/fleet/${view}`);
    await call("/fleet/chargeback?by=user&csv=rows");
    await items("/rules");
    await items("/findings?state=all");
    await items(`/nodes/${faulty.name}/actions`);
    await items("/actions");
    await call("/overview?limit=2");
    await call(`/overview?node=${faulty.name}`);
    await call("/enrolments", { method: "post", body: "not a request", status: 400 });
    await items(`/series?node=${faulty.name}&metric=gpuward_gpu_power_watts`);
    const body = JSON.stringify({ node: faulty.name, duration_s: 60, reason: "RMA" });
    const silence = await call("/silences", { method: "post", body });
    assert.deepEqual(await items("/silences"), [silence]);
    await call(`/silences/${silence.id}/remove`, { method: "post" });
    await call("/links", { method: "post" });
    await call("/identity?token=gw1.", { status: 404 });
    await call("/ranks", { method: "post", body: "not a report", status: 400 });
    await call(`/jobs/${running.id}/runs`, { method: "post", body: '{"version": 1}' });
    await call("/inspections", { method: "post", body: "not an answer", status: 400 });
    await call("/inspection-requests?node=no/node", { status: 400 });
    assert.deepEqual([...called].sort(), Object.keys(description.paths).sort());

    const first = await call("/nodes?limit=1");
    assert.equal((await items(`/nodes?limit=1&after=${encodeURIComponent(first.next)}`))[0].name, nodes[1].name);
    const namesOf = async (query) => (await call(`/nodes?${query}`)).items.map(({ name }) => name);
    assert.deepEqual(await namesOf(`state=critical&q=${faulty.name.toUpperCase()}`), [faulty.name]);
    assert.deepEqual(await namesOf(`state=ok&q=${faulty.name}`), []);
    await call("/nodes?limit=many", { status: 400 });
    await call("/jobs/999999999/card", { status: 404 });
    await call("/session", { status: 401, headers: { authorization: "Bearer wrong" } });
  });

  await suite.test("shows its cluster, a faulty node and the findings", () =>
    withPage(async (page) => {
      await page.goto(demo.url);
      await shows(page.getByRole("banner"), "Simulated hardware");
      await shows(stat(page, "Healthy nodes"), `of ${nodes.length}`);
      assert.equal(await page.locator(".tile").count(), nodes.length);
      await assertSound(page);
      await page.locator(".tile.critical").filter({ hasText: faulty.name }).click();
      const lasting = faulty.findings.find(({ rule }) => rule === "gpu.lost");
      await shows(page.locator(".finding"), lasting.summary);
      await chart(page, "Power").waitFor();
      assert.equal(await chart(page, "Power").locator(".line").count(), faulty.gpus.length);
      await assertSound(page);
      await page.getByRole("link", { name: "Findings" }).click();
      await page.getByText(lasting.rule, { exact: true }).click();
      await shows(page.locator("main"), (await items("/rules")).find(({ rule }) => rule === lasting.rule).title);
    }),
  );

  await suite.test("silences a finding, lists and removes the silence, and lets a link do neither", async () => {
    const lasting = faulty.findings.find(({ rule }) => rule === "gpu.lost");
    const reason = "<b>RMA</b> 1234";
    await withPage(async (page) => {
      await page.goto(`${demo.url}#/findings?node=${faulty.name}`);
      await page.getByText(lasting.rule, { exact: true }).click();
      await page.getByRole("link", { name: "Silence this finding" }).click();
      await page.getByLabel("Reason").fill(reason);
      await page.getByRole("button", { name: "Add silence" }).click();
      await shows(panel(page, "Active silences"), `Finding ${lasting.id} on ${faulty.name} ${reason}`);
      await page.setViewportSize({ width: 390, height: 800 });
      await assertSound(page);
      await page.goto(`${demo.url}#/nodes/${faulty.name}`);
      await shows(panel(page, "Silences"), reason);
    });
    await withPage(
      async (page) => {
        await page.goto(demo.gpuward("status", "--link").match(/http:\S+/)[0]);
        await shows(panel(page, "Silences"), reason);
        await page.getByRole("link", { name: "Add or remove" }).click();
        await page.getByRole("button", { name: "Remove silence" }).click();
        await shows(page.getByRole("alert"), "A link is read-only");
        await page.getByLabel("Token or signed link").fill("wrong");
        await page.getByRole("button", { name: "Sign in" }).click();
        await shows(page.getByRole("alert"), "The token is malformed");
        await page.getByLabel("Token or signed link").fill((await call("/links", { method: "post" })).token);
        await page.getByRole("button", { name: "Sign in" }).click();
        await shows(panel(page, "Active silences"), reason);
      },
      { expectsRefusals: true },
    );
    await withPage(async (page) => {
      await page.goto(`${demo.url}#/silences`);
      await page.getByRole("button", { name: "Remove silence" }).click();
      await shows(panel(page, "Active silences"), "Nothing is silenced");
    });
  });

  await suite.test("shows each job's card, a workflow and a comparison", () =>
    withPage(async (page) => {
      for (const job of [...finished, running]) {
        await page.goto(`${demo.url}#/jobs`);
        await page.locator(`a[href="#/jobs/${job.id}?attempt=${job.attempt}"]`).click();
        await shows(page.locator("h1"), `Job ${job.id}`);
        await shows(panel(page, "Verdict"), job.end ? job.headline : "figures so far");
        await page.locator("canvas").waitFor();
        await assertSound(page);
      }
      await page.goto(`${demo.url}#/cards?jobs=${pair}`);
      await shows(panel(page, "Jobs"), `Job ${running.id}`);
      await assertSound(page);
      await page.goto(`${demo.url}#/cards?jobs=${pair}&compare=true`);
      await shows(panel(page, "Side by side"), `Job ${running.id}`);
      await assertSound(page);
    }),
  );

  await suite.test("shows why a running job is slow, from the command line's link to the node's events", async () => {
    const diagnoses = await Promise.all((await items("/jobs?state=running")).map(({ id }) => call(`/jobs/${id}/why`)));
    const { job, culprits, ranks } = diagnoses.find(({ kind }) => kind === "straggler");
    const [{ rank, node, gpu, cause }] = culprits;
    await withPage(async (page) => {
      await page.goto(demo.gpuward("why", job.id, "--link").match(/http:\S+/)[0]);
      await shows(panel(page, "Diagnosis"), `rank ${rank}`);
      await shows(panel(page, "Culprit"), new RegExp(`Rank ${rank}.*${node} GPU ${gpu.index}.*${cause}`));
      await shows(chart(page, "Time inside NCCL of each rank over time").locator("text.marked"), `rank ${rank}`);
      await shows(
        panel(page, "NCCL communication"),
        new RegExp(`${ranks} ranks.*Shortest wait.*${node} GPU ${gpu.index}.*Longest wait.*AllReduce`),
      );
      await assertSound(page);
      await page.getByRole("link", { name: "Report card" }).click();
      await shows(panel(page, "Verdict"), `rank ${rank}`);
      assert.equal(await page.locator("a[href*='nodes']").count(), 0);
    });
    await withPage(async (page) => {
      await page.goto(`${demo.url}#/jobs/${job.id}/why`);
      await panel(page, "Diagnosis").getByText("Runbook: ").click();
      await panel(page, "Diagnosis").locator(".steps li").first().waitFor();
      await panel(page, "Diagnosis").locator("time").click();
      await page.getByRole("button", { name: `GPU ${gpu.index}`, pressed: true }).waitFor();
      await shows(panel(page, "Recent events").locator(".events"), `GPU ${gpu.index}`);
      await assertSound(page);
    });
  });

  await suite.test("shows the fabric: a mismatched link from both ends, and the drops that it caused", async () => {
    const [broken, ...others] = await items("/fabric/links?state=broken");
    assert.deepEqual(others, []);
    await withPage(async (page) => {
      await page.goto(demo.url);
      await page.getByRole("link", { name: "Fabric" }).click();
      await shows(stat(page, "Failing links"), "1");
      const links = panel(page, "Links");
      await shows(links.locator("summary"), `${broken.switch} ${broken.port}`);
      await shows(links.locator("tr.broken"), /R1.*3.*none.*fail/);
      await shows(links.locator("code"), "priority-flow-control on");
      await shows(
        panel(page, "Dropped packets").locator("tr"),
        new RegExp(`${broken.port}no buffer space.*${broken.node} ${broken.nic}`),
      );
      await shows(panel(page, "Switches"), "Arista EOS");
      const map = panel(page, "RoCE switches");
      await map.getByRole("button", { name: `${broken.switch} · Critical` }).click();
      await shows(map.getByRole("status"), new RegExp(`${broken.node} ${broken.nic}.*${broken.port}`));
      await assertSound(page);
      await links.getByRole("button", { name: "All" }).click();
      await shows(links.locator("summary"), "Not verified: R9");
      await page.setViewportSize({ width: 390, height: 800 });
      await assertSound(page);
    });
  });

  await suite.test("shows every fleet view, and saves a bill that is the command's", () =>
    withPage(async (page) => {
      await page.goto(demo.url);
      await page.getByRole("link", { name: "Fleet" }).click();
      for (const [view, text] of Object.entries({
        Goodput: "was productive",
        Savings: "that ended",
        Reliability: "on 4 nodes",
        Repairs: "out of service",
        Inventory: "no drift",
        "Would drain": "Enforce mode would have made",
        Rollout: "no rollout",
        Diagnostics: "4 of 4 nodes overdue",
        Cooling: "No rack",
        Power: "capped",
        Usage: "the target of 70%",
        Chargeback: "GPU-hours for",
      })) {
        await page.getByRole("link", { name: view }).click();
        await shows(panel(page, "Answer"), text);
        await assertSound(page);
      }
      await page.getByRole("button", { name: "User", exact: true }).click();
      const saved = page.waitForEvent("download");
      await panel(page, "By user").getByRole("button", { name: "CSV" }).click();
      const names = (csv) => csv.split("\n").map((line) => line.split(",")[0]);
      assert.deepEqual(
        names(readFileSync(await (await saved).path(), "utf8")).sort(),
        names(`\ufeff${demo.gpuward("fleet", "chargeback", "--by=user", "--csv")}`).sort(),
      );
      const [, { user }] = finished;
      await page.getByLabel("Period, e.g.").fill(String(new Date().getFullYear()));
      await page.getByLabel("From").fill("2020-01-01T00:00");
      await shows(panel(page, "Answer"), "from 2020-01-01 00:00");
      await page.getByLabel("Filter the rows").fill("no such row");
      await shows(panel(page, "By user"), "No row matches");
      await page.getByLabel("Filter the rows").fill(user);
      const filtered = page.waitForEvent("download");
      await panel(page, "By user").getByRole("button", { name: "CSV" }).click();
      assert.match((await filtered).suggestedFilename(), /^chargeback-2020-01-01T0000-to-20/);
      assert.deepEqual(names(readFileSync(await (await filtered).path(), "utf8")).slice(1), [user, ""]);
      await page.setViewportSize({ width: 390, height: 800 });
      await assertSound(page);
    }),
  );

  await suite.test("shows where a hung job's GPU time went", () =>
    withPage(async (page) => {
      await page.goto(`${demo.url}#/jobs/4806`);
      await page.getByRole("link", { name: "Goodput" }).click();
      await shows(panel(page, "Where the rest went"), "Stalls and hangs");
      await assertSound(page);
    }),
  );

  await suite.test("gives each job one verdict, and only its own events", async () => {
    for (const job of await items("/jobs?state=finished")) {
      const [card, why] = [await call(`/jobs/${job.id}/card`), await call(`/jobs/${job.id}/why`)];
      assert.deepEqual([card.verdict, job.verdict, job.headline], [why.verdict, why.verdict, why.summary], job.id);
      assert.ok(card.headline.startsWith(why.summary), card.headline);
    }
    const told = async (id) => JSON.stringify(await call(`/jobs/${id}/why`));
    assert.match(await told(4806), /"kind":"hang"/);
    assert.doesNotMatch(await told(4806), /no process with the NCCL plugin/);
    assert.doesNotMatch(await told(4823), /dropped/);
    assert.doesNotMatch(await told(4813), /GPU 3 \(Xid 48\)/);
    assert.match((await call("/jobs/4813")).headline, /Xid 79/);
    for (const { destination } of (await call("/fabric/drops?minutes=60")).drops)
      assert.deepEqual(destination.jobs, ["4822"]);
    for (const id of [4803, 4804, 4806]) await items(`/findings?state=all&job=${id}`);
    for (const id of [4804, 4805]) assert.ok((await call(`/jobs/${id}/card`)).activity.idle > 0.1, id);
  });

  await suite.test("shows a node's gravest fault first, all its findings, and its heat in a week's chart", () =>
    withPage(async (page) => {
      await page.goto(`${demo.url}#/nodes/sim1`);
      await shows(panel(page, "Recent events").locator("b"), "Xid 79");

      await page.goto(`${demo.url}#/nodes/sim3`);
      for (const { rule } of await items("/findings?node=sim3")) await shows(page.locator(".finding"), rule);
      await page.getByRole("button", { name: "7 days" }).last().click();
      await page.locator('[aria-busy="false"] .chart-grid').waitFor();
      await page.getByRole("button", { name: "GPU 7" }).click();
      assert.match(await hover(chart(page, "Peak temperature"), [0.9995, 0.5]), /8[89] °?C/);
    }),
  );

  await suite.test(
    "counts faults in observe mode, leaves an unpriced bill empty, and finds links by a part of a name",
    () =>
      withPage(async (page) => {
        assert.match((await call("/fleet/chargeback?csv=rows")).csv, /\d,,/);
        await page.goto(`${demo.url}#/fleet/chargeback`);
        await page.getByLabel("Price per GPU-hour").fill("2");
        await shows(page.locator("main"), "costing");
        await page.goto(`${demo.url}#/fleet/reliability`);
        await shows(page.locator("main"), /[1-9] faults? on 4 nodes in \d+ (s|min)/);
        await page.goto(`${demo.url}#/fabric?node=sim`);
        await shows(panel(page, "Links"), "sim3");
      }),
  );

  await suite.test("says that it is out of date while the hub hangs", () =>
    withPage(
      async (page) => {
        await page.goto(`${demo.url}#/jobs/4823/why`);
        await page.locator(".live").waitFor();
        demo.signalHub("SIGSTOP");
        try {
          await shows(page.getByRole("alert"), "The hub has not answered since");
          assert.equal(await page.locator(".live").isVisible(), false);
        } finally {
          demo.signalHub("SIGCONT");
        }
        await page.locator(".live").waitFor();
      },
      { expectsRefusals: true },
    ),
  );

  await suite.test("opens the link that the command line signs", () =>
    withPage(async (page) => {
      await page.goto(demo.gpuward("report", finished[0].id, "--link").match(/http:\S+/)[0]);
      await shows(panel(page, "Verdict"), finished[0].headline);
      assert.doesNotMatch(page.url(), /token/);
    }),
  );

  await suite.test("gives an HTML file that needs nothing else", () =>
    withPage(async (page) => {
      const path = join(scratch, "real.html");
      demo.gpuward("report", finished[0].id, "--html", path);
      const requests = await openFile(page, path);
      await shows(panel(page, "Verdict"), finished[0].headline);
      await shows(page.getByRole("banner"), "Simulated hardware");
      await page.locator("canvas").waitFor();
      await assertSound(page);
      assert.deepEqual(requests, []);
    }),
  );
});

await demo.stop();
