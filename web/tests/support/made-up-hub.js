// A made-up hub behind a proxy's prefix. It answers the browser's requests inside the browser, so nothing is sent.
import { readFileSync } from "node:fs";
import { fabricAnswer } from "./made-up-fabric.js";
import {
  comparisonCard,
  finding,
  iso,
  job,
  jobCard,
  nodeName,
  noise,
  START,
  times,
  workflowCard,
} from "./made-up-cards.js";
import { emptyDiagnosis, nodeStory } from "./made-up-diagnoses.js";
import { assertDescribed } from "./openapi.js";
import { built } from "./paths.js";

export const BASE = "http://hub.test/behind/proxy/";
export const NOW = START + 8000;

const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; " +
  "img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'";
const TYPES = { "index.html": "text/html", "app.js": "text/javascript", "app.css": "text/css" };

/** Of each 97 nodes the third is drained, the sixth hot, the eighth silent and the tenth drained by a person. */
function node(i) {
  const name = nodeName(i);
  const isIdle = i % 97 === 2 || noise(i >> 3, 1) > 0.35;
  const gpus = times(8, (index) => ({
    index,
    uuid: `GPU-5e1f7c0a-93b2-4d6e-8a41-${String(i * 8 + index).padStart(12, "0")}`,
    model: "NVIDIA H100 80GB HBM3",
    verdict: "ok",
    utilization: isIdle ? 0 : 0.75 + noise(i >> 2, 2) * 0.3 + noise(i, index) * 0.15,
    jobs: isIdle ? [] : [String(5000 - (i >> 2))],
    memory_used_mib: isIdle ? 0 : 60000,
    memory_total_mib: 81559,
    temperature_c: isIdle ? 31 : 64,
    power_w: isIdle ? 70 : 610,
  }));
  const view = {
    name,
    verdict: "ok",
    agent: "reporting",
    last_seen: iso(NOW),
    version: "0.1.0",
    slurm_state: isIdle ? "idle" : "allocated",
    mode: i === 1 ? "observe" : "enforce",
    ignored_rules: i === 1 ? ["fabric.link_errors"] : [],
    drain: null,
    dropped_samples: 0,
    dropped_events: 0,
    suspected_in: 0,
    gpus,
    findings: [],
  };
  const faulty = (found) => {
    gpus[3].verdict = found.severity;
    return { ...view, verdict: found.severity, findings: [found] };
  };
  const drain = (reason, evidence) => ({ reason, ours: evidence.length > 0, since: iso(START + 700), evidence });
  switch (i % 97) {
    case 2:
      return {
        ...faulty(finding(name)),
        slurm_state: "idle+drain",
        drain: drain("gpuward: gpu.xid GPU 3 (Xid 48)", [finding(name)]),
      };
    case 5:
      return faulty(
        finding(name, { rule: "gpu.thermal", severity: "warn", summary: "at 86 C, above the limit of 85 C" }),
      );
    case 7:
      return { ...view, verdict: "unknown", agent: "silent", last_seen: iso(START) };
    case 9:
      return { ...view, drain: drain("new cable on Monday", []) };
    default:
      return view;
  }
}

/** Each GPU changes job halfway, after a gap. */
function series(query) {
  const [from, to] = [Number(query.get("from")), Number(query.get("to"))];
  const size = (metric) =>
    Object.entries({ bytes: 7e10, watts: 650, celsius: 75, hertz: 1.9e9 }).find(([unit]) =>
      metric.endsWith(unit),
    )?.[1] ?? 1;
  const piece = (metric, gpu, job_id, first) => ({
    metric,
    labels: { gpu: String(gpu), job_id },
    times: times(120, (i) => from + ((first + i) * (to - from)) / 300),
    values: times(120, (i) => size(metric) * (0.9 - gpu * 0.02 + noise(gpu, i) * 0.05)),
    counts: [],
    peaks: [],
  });
  return query
    .get("metric")
    .split(",")
    .flatMap((metric) => times(8, (gpu) => [piece(metric, gpu, "4999", 0), piece(metric, gpu, "5000", 180)]).flat());
}

export class MadeUpHub {
  session = { role: "operator", name: "root", cluster: "made-up", version: "0.1.0", time_zone: "UTC+00:00" };
  /** If set, the only bearer token that is let in. */
  token = null;
  isAway = false;
  card = jobCard();
  diagnosis = emptyDiagnosis();
  /** The status and the body with which it answers a request to sample stacks. */
  inspection = null;
  requests = [];

  constructor(nodes = 12) {
    this.nodes = times(nodes, node);
    this.jobs = times(120, (i) => ({
      ...job(5000 - i, { name: ["llama-pretrain", "cfd-sweep", "notebook"][i % 3], user: i % 2 ? "bob" : "alice" }),
      ...(i < 3 && { state: "RUNNING", end: null }),
      verdict: i < 3 ? "" : i % 5 ? "ok" : "warn",
      headline: i < 3 ? "" : this.card.headline,
      utilization: i < 3 ? null : 0.6 + noise(i, 0) * 0.7,
    }));
  }

  async open(page, hash = "") {
    await page.route("**/*", (route) => route.fulfill(this.#respond(route.request())));
    await page.goto(BASE + hash);
  }

  #respond(request) {
    const target = request.url().replace(BASE, "");
    if (!target.startsWith("api/v1/")) {
      const file = target || "index.html";
      const headers = { "content-security-policy": POLICY, "content-type": `${TYPES[file]}; charset=utf-8` };
      return { headers, body: readFileSync(built(`web/dist/${file}`)) };
    }
    const call = target.replace("api/v1", "");
    this.requests.push(call);
    const [status, json] = this.#answer(call, request.headers().authorization);
    assertDescribed("get", call, status, json); // Neither the page nor these fixtures may stray from the API.
    return { status, json };
  }

  #answer(call, authorization) {
    if (this.isAway) return [503, { error: "the store does not answer" }];
    if (this.token && authorization !== `Bearer ${this.token}`) return [401, { error: "this link has expired" }];
    const [path, query] = call.split("?");
    if (new URLSearchParams(query).has("inspect")) return this.inspection;
    const found = this.#find(path.split("/").slice(1), new URLSearchParams(query));
    if (!found) return [404, { error: `there is no ${path}` }];
    if (!Array.isArray(found)) return [200, found];
    const { after = 0, limit = 100 } = Object.fromEntries(new URLSearchParams(query));
    const end = Number(after) + Number(limit);
    return [200, { items: found.slice(Number(after), end), next: end < found.length ? String(end) : null }];
  }

  #find([kind, name, part], query) {
    const matching = (items, key, test) => items.filter((item) => !query.has(key) || test(item, query.get(key)));
    switch (kind) {
      case "session":
        return this.session;
      case "status":
        return this.#status();
      case "fabric":
        return fabricAnswer(name, this.nodes.length);
      case "silences":
        return [];
      case "rules":
        return [
          {
            rule: "gpu.xid",
            title: "The driver logged an Xid error",
            severity: "critical",
            action: "reset-gpu",
            definite: true,
            meaning: "The code decides.",
            steps: ["Save the evidence: `nvidia-bug-report.sh`.", "Reset the GPU."],
          },
        ];
      case "nodes":
        if (part === "why") return nodeStory(name, Number(query.get("days")));
        if (part) return [{ time: iso(START + 700), node: name, action: "drain", summary: "drained for Xid 48" }];
        if (name) return this.nodes.find((each) => each.name === name);
        return matching(
          matching(this.nodes, "q", (each, text) => each.name.includes(text)),
          "state",
          (each, state) =>
            ({ drained: each.drain, silent: each.agent !== "reporting", out: each.drain || each.agent === "silent" })[
              state
            ] || each.verdict === state,
        );
      case "findings": {
        const closed = [
          finding(nodeName(2), {
            state: "closed",
            closed_at: iso(START),
            summary: "Xid 79: fell off the bus",
            id: "old",
          }),
        ];
        const open = this.nodes.flatMap(({ findings }) => findings);
        return matching(
          { open, closed, all: [...open, ...closed] }[query.get("state") ?? "open"],
          "node",
          (each, node) => each.node === node,
        );
      }
      case "jobs":
        if (part === "why") return this.diagnosis;
        if (name) return this.jobs.some(({ id }) => id === name) && this.card;
        return matching(
          matching(this.jobs, "q", (each, text) => each.name.includes(text)),
          "state",
          (each, state) => (state === "running") === !each.end,
        );
      case "cards":
        return (query.has("compare") ? comparisonCard : workflowCard)(query.get("jobs").split(","));
      case "series":
        return series(query);
    }
  }

  #status() {
    const count = (test) => this.nodes.filter(test).length;
    const gpus = this.nodes.flatMap((each) => each.gpus);
    return {
      time: iso(NOW),
      cluster: this.session.cluster,
      nodes: this.nodes.length,
      ...Object.fromEntries(
        ["ok", "warn", "critical", "unknown"].map((word) => [word, count(({ verdict }) => verdict === word)]),
      ),
      drained: count(({ drain }) => drain),
      silent: count(({ agent }) => agent === "silent"),
      without_agent: 0,
      agents: ["enforce", "observe"].flatMap((mode) => {
        const own = this.nodes.filter((each) => each.mode === mode);
        const names = own.slice(0, 20).map(({ name }) => name);
        return own
          .slice(0, 1)
          .map(({ version, ignored_rules }) => ({ mode, version, ignored_rules, nodes: own.length, names }));
      }),
      gpus: gpus.length,
      allocated_gpus: gpus.filter(({ jobs }) => jobs.length > 0).length,
      utilization: 0.75,
      running_jobs: 3,
      problems: [],
    };
  }
}
