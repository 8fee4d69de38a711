import type { VNode } from "preact";
import { counted } from "../format";
import type { Job } from "../model";
import { Choice, Pager, Search } from "../ui/controls";
import { Empty } from "../ui/panel";
import { JobTable } from "./job-table";
import { Loaded } from "./loaded";
import { useAddress, withQuery } from "../ui/address";
import { useDebounced } from "./use-debounced";
import { usePages } from "./use-live";

const STATES: [string, string][] = [
  ["", "All"],
  ["running", "Running"],
  ["finished", "Finished"],
];

function SelectionBar({ ids, clear }: { ids: string[]; clear: () => void }): VNode {
  const jobs = ids.join();
  return (
    <div class="selection-bar">
      <b>{counted(ids.length, "job")} selected</b>
      {ids.length < 2 ? (
        <span class="hint">Select another to combine or compare them.</span>
      ) : (
        <>
          <a class="button" href={withQuery("#/cards", { jobs })}>
            Workflow card
          </a>
          <a class="button" href={withQuery("#/cards", { jobs, compare: true })}>
            Compare against {ids[0]}
          </a>
        </>
      )}
      <button onClick={clear}>Clear</button>
    </div>
  );
}

const focusActions = (): void => document.querySelector<HTMLElement>(".selection-bar :is(a, button)")?.focus();

export function JobsPage({ title }: { title: string }): VNode {
  const [search, setSearch] = useAddress("q");
  const [state, setState] = useAddress("state");
  const [selected, setSelected] = useAddress("selected");
  const ids = selected.split(",").filter(Boolean);
  const setIds = (next: string[]): void => setSelected(next.join());
  const q = useDebounced(search);
  const { live, paging } = usePages<Job>("jobs", { q, state, limit: 50 }, "pages");
  const toggle = (id: string): void => setIds(ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id]);
  return (
    <>
      <header class="heading inline">
        <div>
          <h1>{title}</h1>
          <p class="hint">Select several for a workflow card or a comparison.</p>
        </div>
        <div class="tools">
          <Search label="Search id, name, user or account" value={search} onChange={setSearch} />
          <Choice label="State" options={STATES} value={state} onChange={setState} />
        </div>
      </header>
      <section class="panel">
        <Loaded live={live}>
          {({ items }) =>
            items.length > 0 ? (
              <JobTable jobs={items} selection={{ ids, toggle, focusActions }} />
            ) : (
              <Empty>{q || state ? "No job matches." : "There are no jobs yet."}</Empty>
            )
          }
        </Loaded>
        <Pager {...paging} />
      </section>
      {ids.length > 0 && <SelectionBar ids={ids} clear={() => setIds([])} />}
    </>
  );
}
