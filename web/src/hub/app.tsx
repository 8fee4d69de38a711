import { Fragment, type VNode } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { joinDots } from "../format";
import type { Rule, Session } from "../model";
import { type HubLinks, HubLinksContext } from "../ui/links";
import { Masthead } from "../ui/masthead";
import { Empty } from "../ui/panel";
import { getAll } from "./api";
import { CardPage } from "./card-page";
import { ClusterPage } from "./cluster-page";
import { FabricPage } from "./fabric-page";
import { FindingsPage } from "./findings-page";
import { FleetPage } from "./fleet-page";
import { GoodputPage } from "./goodput-page";
import { JobsPage } from "./jobs-page";
import { Loaded } from "./loaded";
import { NodePage } from "./node-page";
import {
  goodputHref,
  jobHref,
  jobPath,
  nodeChartHref,
  nodeHref,
  type Route,
  silenceHref,
  useRoute,
  whyHref,
} from "./route";
import { useScrollMemory } from "./scroll";
import { SilencesPage } from "./silences";
import { StaleNotice, useStaleSince } from "./stale-notice";
import { currentToken } from "./token";
import { useGet, useLive } from "./use-live";
import { WhyPage } from "./why-page";

const once = (): null => null;

interface Destination {
  tab: string;
  title: string;
  page: VNode;
}

function destinationOf({ section, name, part, query }: Route, session: Session): Destination {
  const isOperator = session.role === "operator";
  if (section === "jobs" && name && part === "why") {
    const page = <WhyPage id={name} query={{ attempt: query.get("attempt") }} />;
    return { tab: "jobs", title: `Diagnosis of job ${name}`, page };
  }
  if (section === "jobs" && name && part === "goodput") {
    const page = <GoodputPage id={name} query={{ attempt: query.get("attempt") }} />;
    return { tab: "jobs", title: `Goodput of job ${name}`, page };
  }
  if (section === "jobs" && name) {
    const page = <CardPage path={jobPath(name, "card")} query={{ attempt: query.get("attempt") }} />;
    return { tab: "jobs", title: `Job ${name}`, page };
  }
  if (section === "cards") {
    const page = <CardPage path="cards" query={{ jobs: query.get("jobs"), compare: query.get("compare") }} />;
    return { tab: "jobs", title: `Jobs ${query.get("jobs") ?? ""}`, page };
  }
  // Users may see only their own jobs.
  if (section === "jobs" || !isOperator) {
    const title = isOperator ? "Jobs" : "Your jobs";
    return { tab: "jobs", title, page: <JobsPage title={title} /> };
  }
  if (section === "nodes" && name) return { tab: "", title: name, page: <NodePage name={name} /> };
  if (section === "fabric") return { tab: "fabric", title: "Fabric", page: <FabricPage /> };
  if (section === "fleet")
    return { tab: "fleet", title: "Fleet", page: <FleetPage name={name || "usage"} timeZone={session.time_zone} /> };
  if (section === "findings") return { tab: "findings", title: "Findings", page: <FindingsPage /> };
  if (section === "silences") return { tab: "silences", title: "Silences", page: <SilencesPage query={query} /> };
  if (section === "" || section === "nodes") return { tab: "", title: "Cluster", page: <ClusterPage /> };
  return { tab: section, title: "Not found", page: <Empty>Page not found.</Empty> };
}

function SignedIn({ session, route }: { session: Session; route: Route }): VNode {
  const isOperator = session.role === "operator";
  const rules = useLive("rules", (signal) => getAll<Rule>("rules", {}, signal), once).data;
  const links = useMemo(
    (): HubLinks => ({
      jobHref,
      whyHref,
      goodputHref,
      nodeHref: isOperator ? nodeHref : undefined,
      chartHref: isOperator ? nodeChartHref : undefined,
      silenceHref: isOperator ? silenceHref : undefined,
      rules: new Map(rules?.map((rule) => [rule.rule, rule])),
    }),
    [isOperator, rules],
  );
  const staleSince = useStaleSince();
  const { tab, title, page } = destinationOf(route, session);
  useEffect(() => {
    document.title = joinDots(title, session.cluster, "gpuward");
  }, [title, session]);
  const tabs = isOperator
    ? { "": "Cluster", jobs: "Jobs", fabric: "Fabric", fleet: "Fleet", findings: "Findings", silences: "Silences" }
    : { jobs: "Your jobs" };
  return (
    <HubLinksContext.Provider value={links}>
      <Masthead cluster={session.cluster}>
        <nav>
          {Object.entries(tabs).map(([section, text]) => (
            <a key={section} href={`#/${section}`} aria-current={section === tab ? "page" : undefined}>
              {text}
            </a>
          ))}
        </nav>
        <span class="who">
          {joinDots(session.name !== session.role && session.name, session.role, `v${session.version}`)}
        </span>
      </Masthead>
      <main class={staleSince === null ? "stack" : "stack stale"}>
        {staleSince !== null && <StaleNotice since={staleSince} />}
        <Fragment key={route.navigation}>{page}</Fragment>
      </main>
    </HubLinksContext.Provider>
  );
}

function SessionGate({ route }: { route: Route }): VNode {
  const session = useGet<Session>("session", {}, once);
  if (session.data) return <SignedIn session={session.data} route={route} />;
  return (
    <>
      <Masthead />
      <main>
        <Loaded live={session}>{() => null}</Loaded>
      </main>
    </>
  );
}

export function App(): VNode {
  const route = useRoute();
  useScrollMemory(route.navigation);
  // A new token may belong to another person, so it resets all state.
  return <SessionGate key={currentToken()} route={route} />;
}
