// A rail-optimised fat tree of 64-port switches, with a few faults.
import { HOSTILE } from "./made-up-cards.js";

const RAILS = 8;
const DOWNLINKS = 32;
const COUNTS = "packets truncated malformed mirrored roce lldp sflow_datagrams flow_samples counter_samples";
const DROPS = {
  ...Object.fromEntries(`${COUNTS} lost_notifications dropped left_out`.split(" ").map((name) => [name, 0])),
  ...{ lower_bound: false, drops: [], flows: [], pauses: [], notes: [] },
};

function fatTree(nodes) {
  const leaves = RAILS * Math.ceil(nodes / DOWNLINKS);
  const sizes = leaves > 2 * DOWNLINKS ? [leaves, leaves, leaves / 2] : [leaves, leaves / 2];
  const switches = sizes.flatMap((size, tier) =>
    Array.from({ length: size }, (_, i) => ({
      name: `${["leaf", "spine", "core"][tier]}${i}`,
      kind: "infiniband",
      tier,
      nics: tier === 0 ? DOWNLINKS : 0,
      nodes: tier === 0 ? [1, DOWNLINKS].map((n) => `gpu${Math.floor(i / RAILS) * DOWNLINKS + n}`) : [],
      links: [],
    })),
  );
  for (let tier = 0, first = 0; tier + 1 < sizes.length; first += sizes[tier++]) {
    for (let i = 0; i < sizes[tier]; ++i) {
      for (let port = 0; port < Math.min(DOWNLINKS, sizes[tier + 1]); ++port) {
        const peer = first + sizes[tier] + ((i - (i % DOWNLINKS) + port) % sizes[tier + 1]);
        switches[first + i].links.push(peer);
        switches[peer].links.push(first + i);
      }
    }
  }
  const faults = [
    { from: 3, to: switches[3].links[2], verdict: "warn", node: "", text: "leaf3 port 35: the link is narrow" },
    { from: leaves - 2, to: null, verdict: "critical", node: "gpu001", text: `mlx5_6/1: ${HOSTILE}` },
  ];
  return { switches, faults };
}

export function fabricAnswer(name, nodes) {
  const map = fatTree(nodes);
  const counts = { ports: nodes * RAILS, roce_links: 0, ok: 0, unknown: 0, warn: 0, critical: 0, switches: 0 };
  const scan = {
    verdict: "ok",
    time: "2026-01-01T00:00:00Z",
    switches: map.switches.length,
    nics: nodes * RAILS,
    links: 3 * nodes * RAILS,
    managers: [{ place: "sm1 mlx5_0/1", role: "master" }],
    findings: [],
    notes: [],
    ports: [],
  };
  return { map, scan, switches: [], drops: DROPS }[name] ?? { ...counts, findings: [] };
}
