import { Fragment, type VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { useWidth } from "../charts/use-width";
import { counted, joinDots, percent, whole } from "../format";
import type { Node, Page, Status } from "../model";
import { useAddress } from "../ui/address";
import { Pager, type Paging, Search } from "../ui/controls";
import { Empty, Panel } from "../ui/panel";
import { type Pointer, Reading, Tooltip } from "../ui/tooltip";
import { VERDICT_WORDS, VerdictIcon } from "../ui/verdict";
import { Loaded } from "./loaded";
import { currentUtilisations, meanUtilisation, StateTags, stateText } from "./node-state";
import { nodeHref } from "./route";
import { useDebounced } from "./use-debounced";
import { type Live, usePages } from "./use-live";

const MAX_LARGE_TILES = 48;
const MAX_TILES = 512;
const MAX_TOOLTIP_FINDINGS = 3;

interface Filter {
  /** The hub's name for it. */
  state: string;
  name: string;
  mark: VNode;
  count: (status: Status) => number;
}

const FILTERS: Filter[] = [
  ...(["ok", "warn", "critical", "unknown"] as const).map((verdict) => ({
    state: verdict,
    name: VERDICT_WORDS[verdict],
    mark: <VerdictIcon verdict={verdict} />,
    count: (status: Status) => status[verdict],
  })),
  { state: "drained", name: "Drained", mark: <i class="swatch drained" />, count: ({ drained }) => drained },
  {
    state: "silent",
    name: "Silent or no agent",
    mark: <i class="swatch silent" />,
    count: ({ silent, without_agent }) => silent + without_agent,
  },
];

const jobsOf = (node: Node): string[] => [...new Set(node.gpus.flatMap((gpu) => gpu.jobs))];

function tileClass(node: Node): string {
  return `tile ${node.verdict} ${node.drain ? "drained" : ""} ${node.agent === "reporting" ? "" : "silent"}`;
}

/** Draws a bar for each GPU, whose height is its utilisation. */
function GpuBars({ node }: { node: Node }): VNode {
  const ratios = currentUtilisations(node);
  return (
    <span class="gpu-bars">
      {node.gpus.map(({ verdict }, i) => {
        const ratio = ratios[i] ?? null;
        return (
          <i
            key={i}
            class={`${verdict} ${ratio === null ? "unread" : ""}`}
            style={{ "--busy": `${(ratio ?? 0) * 100}%` }}
          />
        );
      })}
    </span>
  );
}

function LargeTile({ node }: { node: Node }): VNode {
  const [jobs, busy] = [jobsOf(node), meanUtilisation(node)];
  return (
    <>
      <span class="tile-name">
        <VerdictIcon verdict={node.verdict} />
        <b class="clipped">{node.name}</b>
        {busy !== null && <span class="hint">{percent(busy)}</span>}
      </span>
      <GpuBars node={node} />
      <span class="tile-state">
        <StateTags node={node} />
        {node.agent === "reporting" &&
          !node.drain &&
          (jobs.length === 1 ? `job ${jobs[0]}` : jobs.length ? counted(jobs.length, "job") : "no job")}
      </span>
    </>
  );
}

function SmallTile({ node }: { node: Node }): VNode {
  return node.verdict === "ok" ? <GpuBars node={node} /> : <VerdictIcon verdict={node.verdict} />;
}

function NodeTooltip({ at, node }: { at: Pointer; node: Node }): VNode {
  const jobs = jobsOf(node);
  return (
    <Tooltip at={at} title={joinDots(node.name, stateText(node))}>
      {node.slurm_state && <Reading name="Slurm" text={node.slurm_state} />}
      <Reading name={`Utilisation of ${counted(node.gpus.length, "GPU")}`} text={percent(meanUtilisation(node))} />
      {jobs.length > 0 && <Reading name="Jobs" text={jobs.join(", ")} />}
      {node.drain && <p>{node.drain.reason}</p>}
      {node.findings.slice(0, MAX_TOOLTIP_FINDINGS).map(({ id, summary }) => (
        <p key={id}>{summary}</p>
      ))}
    </Tooltip>
  );
}

function Tiles({ nodes }: { nodes: Node[] }): VNode {
  const [hovered, setHovered] = useState<{ at: Pointer; name: string } | null>(null);
  const [box, width] = useWidth();
  // Rack sizes are usually powers of two, so a failing rack shows as an aligned block.
  const perRow = width < 720 ? 16 : 32;
  // The tiles are memoised, so that moving the pointer does not rebuild thousands of elements.
  const tiles = useMemo(() => {
    const isLarge = nodes.length <= MAX_LARGE_TILES;
    return (
      <div class={`map ${isLarge ? "large" : "small"}`} style={{ "--per-row": String(perRow) }}>
        {nodes.map((node, i) => (
          <Fragment key={node.name}>
            {!isLarge && i % perRow === 0 && (
              <span class="row-name clipped" aria-hidden="true">
                {node.name}
              </span>
            )}
            <a
              class={tileClass(node)}
              href={nodeHref(node.name)}
              aria-label={joinDots(node.name, stateText(node))}
              onPointerMove={(at) => setHovered({ at, name: node.name })}
              onPointerLeave={() => setHovered(null)}
            >
              {isLarge ? <LargeTile node={node} /> : <SmallTile node={node} />}
            </a>
          </Fragment>
        ))}
      </div>
    );
  }, [nodes, perRow]);
  const node = nodes.find(({ name }) => name === hovered?.name);
  return (
    <div ref={box}>
      {tiles}
      {hovered && node && <NodeTooltip at={hovered.at} node={node} />}
    </div>
  );
}

interface MapNodes {
  live: Live<Page<Node>>;
  paging: Paging;
}

/** Loads only the nodes that the map shows, so that its cost does not grow with the cluster. */
export function useMapNodes(): MapNodes {
  const [search] = useAddress("q");
  const [state] = useAddress("state");
  return usePages<Node>("nodes", { q: useDebounced(search), state, limit: MAX_TILES }, "pages");
}

export function ClusterMap({ status, nodes: { live, paging } }: { status: Status; nodes: MapNodes }): VNode {
  const [search, setSearch] = useAddress("q");
  const [state, setState] = useAddress("state");
  // The page already says when its data is out of date.
  const shown = live.data ? { data: live.data } : live;
  return (
    <Panel
      title="Nodes"
      hint="Each bar shows one GPU's utilisation."
      tools={<Search label="Find a node" value={search} onChange={setSearch} />}
    >
      <div class="filters" role="group" aria-label="Show only">
        {FILTERS.map((each) => (
          <button
            key={each.name}
            aria-pressed={each.state === state}
            onClick={() => setState(each.state === state ? "" : each.state)}
          >
            <span aria-hidden="true">{each.mark}</span>
            {each.name} <b>{whole(each.count(status))}</b>
          </button>
        ))}
      </div>
      <Loaded live={shown}>
        {({ items }) =>
          items.length > 0 ? (
            <Tiles nodes={items} />
          ) : (
            <Empty>{status.nodes > 0 ? "No node matches." : "No agent has reported yet."}</Empty>
          )
        }
      </Loaded>
      <Pager {...paging} />
    </Panel>
  );
}
