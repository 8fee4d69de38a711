import type { VNode } from "preact";
import type { Finding } from "../model";
import { Choice, Pager, Search } from "../ui/controls";
import { FindingList } from "../ui/findings";
import { Empty } from "../ui/panel";
import { Loaded } from "./loaded";
import { useAddress } from "../ui/address";
import { useDebounced } from "./use-debounced";
import { usePages } from "./use-live";

const STATES: [string, string][] = [
  ["", "Open"],
  ["closed", "Closed"],
  ["all", "All"],
];

export function FindingsPage(): VNode {
  const [state, setState] = useAddress("state");
  const [node, setNode] = useAddress("node");
  const [job, setJob] = useAddress("job");
  const { live, paging } = usePages<Finding>(
    "findings",
    {
      state,
      node: useDebounced(node),
      job: useDebounced(job),
      limit: 50,
    },
    "pages",
  );
  return (
    <>
      <header class="heading inline">
        <h1>Findings</h1>
        <div class="tools short">
          <Search label="Node name" value={node} onChange={setNode} />
          <Search label="Job id" value={job} onChange={setJob} />
          <Choice label="State" options={STATES} value={state === "open" ? "" : state} onChange={setState} />
        </div>
      </header>
      <section class="panel">
        <Loaded live={live}>
          {({ items }) => (items.length > 0 ? <FindingList findings={items} /> : <Empty>No finding matches.</Empty>)}
        </Loaded>
        <Pager {...paging} />
      </section>
    </>
  );
}
