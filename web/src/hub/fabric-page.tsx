import type { VNode } from "preact";
import { DropsPanel } from "../fabric/drops";
import { LinkList } from "../fabric/links";
import { MapPanels } from "../fabric/map";
import { SwitchPanels } from "../fabric/switches";
import { counted, whole } from "../format";
import {
  type Drops,
  type Fabric,
  type FabricLink,
  type FabricMap,
  type FabricScan,
  type Switch,
  worstFirst,
} from "../model";
import { Choice, Pager, Search } from "../ui/controls";
import { Stat } from "../ui/figures";
import { FindingList } from "../ui/findings";
import { Empty, Panel } from "../ui/panel";
import { Time } from "../ui/text";
import { usePagination } from "../ui/use-pagination";
import { get, getAll } from "./api";
import { Loaded } from "./loaded";
import { useAddress } from "../ui/address";
import { useDebounced } from "./use-debounced";
import { useGet, useLive, usePages } from "./use-live";

const MAP_REFRESH_S = 30;
const STATES: [string, string][] = [
  ["", "Mismatched"],
  ["all", "All"],
];

interface Overview {
  fabric: Fabric;
  drops: Drops;
  switches: Switch[];
  scan: FabricScan;
}

async function loadOverview(signal: AbortSignal): Promise<Overview> {
  const [fabric, drops, switches, scan] = await Promise.all([
    get<Fabric>("fabric", {}, signal),
    get<Drops>("fabric/drops", {}, signal),
    getAll<Switch>("fabric/switches", {}, signal),
    get<FabricScan>("fabric/scan", {}, signal),
  ]);
  return { fabric, drops, switches, scan };
}

function Totals({ fabric: f, drops }: Overview): VNode {
  const count = (rule: string): number => f.findings.filter((finding) => finding.rule === rule).length;
  const storms = count("fabric.pause_storm");
  return (
    <dl class="stats six" aria-label="Totals">
      <Stat label="Active ports" text={whole(f.ports)} detail={`${whole(f.roce_links)} of them RoCE`} />
      <Stat
        label="Verified links"
        text={whole(f.ok)}
        detail={`${whole(f.unknown)} not fully verified`}
        ratio={f.roce_links ? f.ok / f.roce_links : null}
      />
      <Stat
        label="Failing links"
        text={whole(f.critical)}
        detail={`${whole(f.warn)} with warnings`}
        tone={f.critical > 0 && "critical"}
      />
      <Stat
        label="Pause storms"
        text={whole(storms)}
        detail={counted(count("fabric.paused"), "paused port")}
        tone={storms > 0 && "critical"}
      />
      <Stat
        label="Dropped packets"
        text={whole(drops.dropped)}
        detail={`${drops.lower_bound ? "or more, " : ""}in the last hour`}
        tone={drops.dropped > 0 && "warn"}
      />
      <Stat label="Switches" text={whole(f.switches)} detail="configured" />
    </dl>
  );
}

function ScanTotals({ scan }: { scan: FabricScan }): VNode {
  const masters = scan.managers.filter(({ role }) => role === "master");
  const critical = scan.findings.filter(({ severity }) => severity === "critical").length;
  const warnings = scan.findings.filter(({ severity }) => severity === "warn").length;
  return (
    <dl class="stats four" aria-label="InfiniBand totals">
      <Stat label="InfiniBand switches" text={whole(scan.switches)} detail={counted(scan.links, "link")} />
      <Stat label="InfiniBand NIC ports" text={whole(scan.nics)} />
      <Stat
        label="Faults of the scan"
        text={whole(critical + warnings)}
        detail={`${whole(critical)} critical`}
        tone={critical > 0 ? "critical" : warnings > 0 && "warn"}
      />
      <Stat
        label="Master subnet managers"
        text={whole(masters.length)}
        detail={masters[0]?.place}
        tone={masters.length === 0 && "critical"}
      />
    </dl>
  );
}

function Maps(): VNode {
  const [search, setSearch] = useAddress("switch");
  const live = useGet<FabricMap>("fabric/map", {}, () => MAP_REFRESH_S);
  return <Loaded live={live}>{(map) => <MapPanels map={map} search={search} setSearch={setSearch} />}</Loaded>;
}

function FabricFindings({ fabric }: { fabric: Fabric }): VNode | null {
  const isPaused = fabric.findings.some(({ rule }) => rule === "fabric.paused");
  const { shown, paging } = usePagination(worstFirst(fabric.findings), 8, "findings");
  if (shown.length === 0) return null;
  return (
    <Panel
      title="Findings"
      hint={isPaused ? "A paused port is usually a symptom. Look for the source of a pause storm first." : undefined}
    >
      <FindingList findings={shown} />
      <Pager {...paging} />
    </Panel>
  );
}

function Links(): VNode {
  const [state, setState] = useAddress("state");
  const [node, setNode] = useAddress("node");
  const { live, paging } = usePages<FabricLink>(
    "fabric/links",
    {
      state: state || "broken",
      q: useDebounced(node),
      limit: 16,
    },
    "links",
  );
  const tools = (
    <div class="tools short">
      <Search label="Node name" value={node} onChange={setNode} />
      <Choice label="Links" options={STATES} value={state} onChange={setState} />
    </div>
  );
  return (
    <Panel title="Links" hint="Each NIC's settings, compared with those of its switch port." tools={tools}>
      <Loaded live={live}>
        {({ items }) =>
          items.length > 0 ? (
            <LinkList links={items} />
          ) : (
            <Empty>{state || node ? "No link matches." : "No mismatched links were found."}</Empty>
          )
        }
      </Loaded>
      <Pager {...paging} />
    </Panel>
  );
}

export function FabricPage(): VNode {
  const live = useLive("fabric", loadOverview);
  return (
    <>
      <header class="heading">
        <h1>Fabric</h1>
        {live.data?.scan.time && (
          <p class="hint">
            InfiniBand was scanned <Time iso={live.data.scan.time} />
          </p>
        )}
      </header>
      <Loaded live={live}>
        {(overview) => {
          const { fabric, scan } = overview;
          const showsRoce = scan.time === null || fabric.roce_links > 0 || fabric.switches > 0;
          return (
            <>
              {scan.time !== null && <ScanTotals scan={scan} />}
              {showsRoce && <Totals {...overview} />}
              <Maps />
              <FabricFindings fabric={fabric} />
              {showsRoce && <Links />}
              {showsRoce && <DropsPanel drops={overview.drops} />}
              <SwitchPanels switches={overview.switches} />
            </>
          );
        }}
      </Loaded>
    </>
  );
}
