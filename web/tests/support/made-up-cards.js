// Made-up cards, for the cases that are hard to get from a real run.

export const HOSTILE = `</script></title><!--<script><img src=x onerror="document.title='pwned'">\u2028$& @CARD@ &amp; "'`;
export const START = Date.parse("2026-03-04T10:00:00Z") / 1000;

export const iso = (seconds) => new Date(seconds * 1000).toISOString();
export const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
export const nodeName = (i) => `gpu${String(i + 1).padStart(3, "0")}`;
/** From -0.5 to 0.5, and the same on every run. */
export const noise = (a, b) => (Math.abs(Math.sin(a * 12.9898 + b * 78.233) * 43758.5453) % 1) - 0.5;

const nulls = (names) => Object.fromEntries(names.split(" ").map((name) => [name, null]));
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

export function job(id, more = {}) {
  return {
    cluster: "made-up",
    id: String(id),
    attempt: 0,
    array_job_id: "",
    array_task_id: "",
    name: "llama-pretrain",
    user: "alice",
    uid: 1000,
    account: "nlp",
    partition: "gpu",
    state: "COMPLETED",
    submit: null,
    start: iso(START),
    end: iso(START + 7680),
    nodes: [nodeName(0)],
    gpus: 8,
    ...more,
  };
}

export function finding(node, more = {}) {
  return {
    id: `gpu.xid/${node}`,
    rule: "gpu.xid",
    severity: "critical",
    state: "open",
    summary: "Xid 48: uncorrectable ECC error",
    action: "reset-gpu",
    first_seen: iso(START + 600),
    last_seen: iso(START + 660),
    node,
    gpu: { uuid: "GPU-5e1f7c0a-93b2-4d6e-8a41-0c7d2b9f6e13", index: 3, pci: "0000:19:00.0" },
    jobs: [{ cluster: "made-up", id: "4812", attempt: 0 }],
    evidence: { code: 48, count: 1 },
    ...more,
  };
}

/** Nothing was measured. */
export function emptyCard(more = {}) {
  return {
    version: 1,
    kind: "job",
    title: "Job 4812",
    job: null,
    final: true,
    verdict: "unknown",
    headline: "There are no GPU samples.",
    advice: [],
    summary: {
      ...nulls("gpus nodes duration_s interval_s gpu_hours used_gpu_hours utilization sm_active tensor_active"),
      ...nulls("dram_active fp64_active fp32_active fp16_active load_balance spatial_imbalance temporal_imbalance"),
      ...nulls("peak_memory_mib memory_total_mib power_w energy_j energy_coverage peak_nvlink_bytes_per_s"),
      peak_pcie_receive_bytes_per_s: null,
      gpu_model: "",
      samples: 0,
      utilization_source: "",
      balance_source: "",
      energy_source: "",
    },
    gpus: [],
    roofline: {
      bound: "not-measured",
      point: null,
      bandwidth_gb_per_s: null,
      memory_side_samples: 0,
      compute_side_samples: 0,
      inactive_samples: 0,
      bins_per_decade: 10,
      pipes: [],
      notes: [],
    },
    activity: {
      ...nulls("compute communication io mixed idle communication_with_compute cpu_with_gpu"),
      idle_label: "idle",
      traffic_classes: [],
      packet_sizes: [],
      notes: [],
    },
    timeline: { start: null, unit: "s", step_s: 0, lines: [], heatmaps: [] },
    findings: [],
    runs: [],
    comparison: [],
    not_measured: ["Everything."],
    notes: [],
    ...more,
  };
}

/** An H100's, with most of the work on the tensor pipe. */
export function roofline({ isModelKnown = true } = {}) {
  const known = (value) => (isModelKnown ? value : null);
  const pipe = (name, peak, share, fraction, ratio) => {
    const [x, y] = [ratio, fraction].map((value) => Math.floor(10 * Math.log10(value)));
    const weights = [0.05, 0.25, 0.4, 0.25, 0.05];
    const cells = weights.flatMap((a, i) =>
      weights.map((b, j) => ({ x: x + i + j - 4, y: y + j - 2, share: share * a * b })),
    );
    const point = {
      pipe: name,
      fraction_of_peak: fraction,
      ridge_ratio: ratio,
      tflops: known(fraction * peak),
      flop_per_byte: known((ratio * peak * 1000) / 3350),
    };
    return { pipe: name, peak_tflops: known(peak), share, point, cells: share > 0 ? cells : [] };
  };
  const pipes = [pipe("fp64", 34, 0.2, 0.1, 0.2), pipe("fp32", 67, 0, 0.04, 0.1), pipe("tensor", 989, 0.8, 0.5, 1.5)];
  return {
    bound: "compute-bound",
    point: pipes[2].point,
    bandwidth_gb_per_s: known(3350),
    memory_side_samples: 300,
    compute_side_samples: 650,
    inactive_samples: 50,
    bins_per_decade: 10,
    pipes,
    notes: ["An upper bound from busy cycles."],
  };
}

/** 128 minutes, in which `idleGpu` stops halfway and no samples come from 25 to 30% of the way. */
export function jobCard({ gpus = 8, idleGpu = 5 } = {}) {
  const steps = gpus > 1000 ? 60 : 240;
  const step_s = 7680 / steps;
  const busy = (gpu, step) => {
    if (step >= steps * 0.25 && step < steps * 0.3) return null;
    if (gpu === idleGpu && step >= steps / 2) return 0;
    return step % 40 === 39 ? 0.2 : 0.8 + noise(gpu, 0) * 0.1 + noise(gpu, step) * 0.08;
  };
  const rows = times(gpus, (gpu) => times(steps, (step) => busy(gpu, step)));
  const line = (name, scale) => {
    const across = (reduce) =>
      times(steps, (step) => (rows[0][step] === null ? null : reduce(rows.map((row) => scale(row[step], step)))));
    return { name, mean: across(mean), min: across((all) => Math.min(...all)), max: across((all) => Math.max(...all)) };
  };
  const utilisation = (ratio) => Math.min(1, ratio * 1.25);
  const heatmap = (name, scale) => ({
    name,
    step_s,
    percent: rows.map((row) => row.map((ratio) => ratio && Math.round(scale(ratio) * 100))),
  });
  const gpuCard = (row, i) => {
    const active = mean(row.filter((ratio) => ratio !== null));
    return {
      label: `${nodeName(i >> 3)} GPU ${i % 8}`,
      node: nodeName(i >> 3),
      index: i % 8,
      uuid: `GPU-${i}`,
      model: "NVIDIA H100 80GB HBM3",
      samples: 7296,
      valid_samples: {
        utilization: 7296,
        sm_active: 7296,
        tensor_active: 7296,
        dram_active: 7296,
        memory: 7296,
        power: 7296,
      },
      utilization: utilisation(active),
      sm_active: active,
      tensor_active: active * 0.6,
      dram_active: active * 0.4,
      peak_memory_mib: 64000,
      power_w: 90 + active * 600,
      peak_temperature_c: 71,
      ...nulls("temporal_imbalance energy_j throttled_s power_capped_ratio roofline"),
    };
  };
  const [hours, energy_j] = [(gpus * 7680) / 3600, gpus * 540 * 7680];
  const packets = (counts) => Object.entries(counts).map(([name, count]) => ({ name, packets: count }));
  return emptyCard({
    job: job(4812, { gpus, nodes: times(Math.ceil(gpus / 8), nodeName) }),
    verdict: "warn",
    headline: "One GPU has been idle for 64 min. The GPUs were busy 91% of the time; the work is compute-bound.",
    advice: ["Find out why a rank stopped; `gpuward why 4812` may say.", "Ask for one GPU fewer."],
    summary: {
      ...emptyCard().summary,
      gpus,
      nodes: Math.ceil(gpus / 8),
      gpu_model: "NVIDIA H100 80GB HBM3",
      duration_s: 7680,
      interval_s: 1,
      samples: 7296 * gpus,
      gpu_hours: hours,
      used_gpu_hours: hours * 0.91,
      utilization: 0.91,
      utilization_source: "utilization",
      sm_active: 0.74,
      tensor_active: 0.5,
      dram_active: 0.33,
      load_balance: 0.89,
      spatial_imbalance: 0.11,
      temporal_imbalance: 0.52,
      balance_source: "sm_active",
      peak_memory_mib: 64000,
      memory_total_mib: 81559,
      power_w: 540,
      energy_j,
      energy_coverage: 0.95,
    },
    gpus: rows.map(gpuCard),
    roofline: roofline(),
    activity: {
      compute: 0.55,
      communication: 0.08,
      io: null,
      mixed: 0.3,
      idle: 0.07,
      idle_label: "GPU idle",
      communication_with_compute: 0.79,
      cpu_with_gpu: 0.96,
      traffic_classes: packets({ MPI: 900, "I/O": 90, TCP: 10 }),
      packet_sizes: packets({ 64: 200, "65-127": 50, "2048-4095": 750 }),
      notes: ["Co-activity is not overlap."],
    },
    timeline: {
      start: iso(START),
      unit: "s",
      step_s,
      lines: [
        line("utilization", utilisation),
        line("sm_active", (ratio) => ratio),
        line("tensor_active", (ratio) => ratio * 0.6),
        line("dram_active", (ratio) => ratio * 0.4),
        line("memory_mib", (_, step) => 40000 + (24000 * step) / steps),
        line("power_w", (ratio) => 90 + ratio * 600),
        line("nvlink_bytes_per_s", (ratio) => ratio * 9e10),
        { name: "energy_j", mean: times(steps, (step) => (energy_j * (step + 1)) / steps), min: [], max: [] },
      ],
      heatmaps: [heatmap("utilization", utilisation), heatmap("sm_active", (ratio) => ratio)],
    },
    findings: [
      finding(nodeName(idleGpu >> 3), {
        rule: "job.idle_gpu",
        severity: "warn",
        summary: "idle for 64 min",
        action: "none",
      }),
    ],
    not_measured: ["File-system traffic: there are no counters."],
    notes: ["These figures are made up."],
  });
}

function runs(ids) {
  const { summary } = jobCard();
  return ids.map((id, i) => ({
    title: `Job ${id}`,
    job: job(id),
    verdict: i === 1 ? "warn" : "ok",
    headline: "",
    bound: "compute-bound",
    summary: { ...summary, utilization: i === 1 ? 0.4 : 0.9 },
  }));
}

export function workflowCard(ids) {
  return {
    ...jobCard(),
    kind: "workflow",
    title: `${ids.length} jobs`,
    job: null,
    gpus: [],
    timeline: emptyCard().timeline,
    runs: runs(ids),
  };
}

export function comparisonCard(ids) {
  const figure = (name, label, values, texts, changes) => {
    const perRun = (list) => ids.map((_, i) => list[i % list.length]);
    return { name, label, values: perRun(values), texts: perRun(texts), changes: perRun(changes) };
  };
  return emptyCard({
    kind: "comparison",
    title: `Runs against Job ${ids[0]}`,
    verdict: "warn",
    headline: `Job ${ids[1]} regressed against Job ${ids[0]}.`,
    advice: [`Job ${ids[1]}: Duration from 1 h to 1 h 30 min.`],
    runs: runs(ids),
    not_measured: [],
    comparison: [
      figure(
        "duration_s",
        "Duration",
        [3600, 5400, 2700],
        ["1 h", "1 h 30 min", "45 min"],
        ["", "regression", "improvement"],
      ),
      figure("power_w", "Power per GPU", [500, 510, null], ["500 W", "510 W", "-"], [""]),
    ],
  });
}
