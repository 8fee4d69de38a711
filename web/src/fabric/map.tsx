import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { useWidth } from "../charts/use-width";
import { counted, joinDots } from "../format";
import { type FabricMap, type MapFault, type MapSwitch, SEVERITY, type Verdict } from "../model";
import { Pager, Search } from "../ui/controls";
import { NodeLink } from "../ui/links";
import { Panel } from "../ui/panel";
import { type Pointer, Tooltip } from "../ui/tooltip";
import { usePagination } from "../ui/use-pagination";
import { VERDICT_WORDS, VerdictIcon } from "../ui/verdict";
import { layOut, type MapLayout } from "./map-layout";

const TITLES = { infiniband: "InfiniBand switches", roce: "RoCE switches" };
// More links than this would hide the bad ones.
const MAX_DRAWN_LINKS = 600;

function describe({ nics, nodes: [first, last], links }: MapSwitch): string {
  const served = first === last ? first : `${first} to ${last}`;
  return joinDots(
    nics > 0 && `${counted(nics, "NIC")} of ${served}`,
    `cabled to ${links.length} ${links.length === 1 ? "switch" : "switches"}`,
  );
}

function pathOf({ boxes }: MapLayout, links: [number, number][]): string {
  const point = (index: number): string => {
    const box = boxes.get(index);
    return box ? `${(box.x + box.width / 2).toFixed(1)} ${box.y + box.height / 2}` : "";
  };
  return links.map(([from, to]) => `M${point(from)}L${point(to)}`).join("");
}

interface DrawingProps {
  map: FabricMap;
  kind: MapSwitch["kind"];
  faults: MapFault[];
  chosen: number;
  choose: (name: string) => void;
}

function Drawing({ map: { switches }, kind, faults, chosen, choose }: DrawingProps): VNode {
  const [box, width] = useWidth();
  const [pointed, setPointed] = useState<{ index: number; at: Pointer } | null>(null);
  const layout = useMemo(() => layOut(switches, kind, width), [switches, kind, width]);
  const linksOf = (from: number): [number, number][] => (switches[from]?.links ?? []).map((to) => [from, to]);
  const verdicts = new Map<number | null, Verdict>();
  for (const { from, to, verdict } of [...faults].sort((a, b) => SEVERITY[a.verdict] - SEVERITY[b.verdict]))
    verdicts.set(from, verdict).set(to, verdict);
  const indexes = [...layout.boxes.keys()];
  const ends = indexes.reduce((sum, index) => sum + (switches[index]?.links.length ?? 0), 0);
  const drawn = ends > 2 * MAX_DRAWN_LINKS ? [] : indexes.flatMap(linksOf).filter(([from, to]) => from < to);
  const hovered = pointed && switches[pointed.index];
  return (
    <div class="fabric-map" ref={box}>
      <svg width={width} height={layout.height} onPointerLeave={() => setPointed(null)}>
        <path class="links" d={pathOf(layout, drawn)} />
        <path class="links chosen" d={pathOf(layout, linksOf(pointed?.index ?? chosen))} />
        {faults.map(({ from, to, verdict }, i) =>
          to === null ? null : <path key={i} class={`bad-link ${verdict}`} d={pathOf(layout, [[from, to]])} />,
        )}
        {layout.tiers.map(({ title, y }) => (
          <text key={title} class="tier" y={y - 7}>
            {title}
          </text>
        ))}
        {[...layout.boxes].map(([index, place]) => {
          const name = switches[index]?.name ?? "";
          const verdict = verdicts.get(index);
          return (
            <g
              key={name}
              class={`switch ${verdict ?? ""}`}
              role="button"
              aria-label={joinDots(name, verdict && VERDICT_WORDS[verdict])}
              aria-pressed={index === chosen}
              tabindex={verdict && 0}
              onPointerEnter={({ clientX, clientY }) => setPointed({ index, at: { clientX, clientY } })}
              onClick={() => choose(index === chosen ? "" : name)}
              onKeyDown={({ key }) => key === "Enter" && choose(index === chosen ? "" : name)}
            >
              <rect x={place.x} y={place.y} width={place.width} height={place.height} rx={3} />
              {(place.isLabelled || verdict) && (
                <text x={place.x + place.width / 2} y={place.y + place.height / 2}>
                  {place.isLabelled ? name : "!"}
                </text>
              )}
            </g>
          );
        })}
      </svg>
      {hovered && (
        <Tooltip at={pointed.at} title={hovered.name}>
          {describe(hovered)}
        </Tooltip>
      )}
    </div>
  );
}

interface MapProps {
  map: FabricMap;
  search: string;
  setSearch: (name: string) => void;
}

function MapPanel({ map, kind, search, setSearch }: MapProps & Pick<DrawingProps, "kind">): VNode {
  const { switches } = map;
  const wanted = search.toLowerCase();
  const find = (test: (name: string) => boolean): number =>
    wanted ? switches.findIndex((each) => each.kind === kind && test(each.name.toLowerCase())) : -1;
  const exact = find((name) => name === wanted);
  const chosen = exact >= 0 ? exact : find((name) => name.includes(wanted));
  const own = switches[chosen];
  const faults = map.faults.filter(({ from }) => switches[from]?.kind === kind);
  const { shown, paging } = usePagination(
    faults.filter(({ from, to }) => from === chosen || to === chosen),
    8,
    `${kind}-faults`,
  );
  return (
    <Panel
      title={TITLES[kind]}
      hint="Bad links and their switches are marked. Choose a switch for its links and faults."
      tools={<Search label="Find a switch" value={search} onChange={setSearch} />}
    >
      <Drawing map={map} kind={kind} faults={faults} chosen={chosen} choose={setSearch} />
      {own && (
        <div class="chosen-switch" role="status">
          <p>
            <b>{own.name}</b> <span class="hint">{describe(own)}</span>
          </p>
          {shown.map(({ verdict, node, text }, i) => (
            <p key={i}>
              <VerdictIcon verdict={verdict} /> {node && <NodeLink name={node} />} {text}
            </p>
          ))}
          <Pager {...paging} />
        </div>
      )}
    </Panel>
  );
}

export function MapPanels(props: MapProps): VNode {
  const kinds = new Set(props.map.switches.map(({ kind }) => kind));
  return (
    <>
      {[...kinds].map((kind) => (
        <MapPanel key={kind} kind={kind} {...props} />
      ))}
    </>
  );
}
