import "./styles/theme.css";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/pages.css";
import { render } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { access, setToken } from "./data/api";
import { linkBack, linkTo, useLocation } from "./data/location";
import { useServerWatch } from "./data/server";
import { ComparePage } from "./pages/ComparePage";
import { FleetPage } from "./pages/FleetPage";
import { RunPage } from "./pages/RunPage";
import { RunsPage } from "./pages/RunsPage";
import { SqlPage } from "./pages/SqlPage";
import { TokenPage } from "./pages/TokenPage";
import { Empty, ServerWarning } from "./ui/states";
import { theme, toggleTheme } from "./ui/theme";

const SECTIONS = { runs: "Runs", fleet: "Fleet", sql: "SQL" };

function Page() {
  const { page, parameters } = useLocation();
  const [error] = useErrorBoundary();
  if (error)
    return (
      <Empty title="This page has failed">
        Reload it. If that does not help, please report: {String(error)}
      </Empty>
    );
  if (page === "runs") return <RunsPage />;
  if (page === "run")
    return (
      <RunPage project={parameters.get("project") ?? "default"} run={parameters.get("run") ?? ""} />
    );
  if (page === "compare") return <ComparePage picks={parameters.getAll("pick")} />;
  if (page === "fleet") return <FleetPage />;
  if (page === "sql") return <SqlPage />;
  return (
    <Empty title="There is no such page">
      <a href={linkTo("runs")}>See all runs.</a>
    </Empty>
  );
}

function App() {
  const { page, parameters } = useLocation();
  const { token, isRefused } = access.useValue();
  useServerWatch();
  const section = page === "run" || page === "compare" ? "runs" : page;
  const subject = page === "run" && [parameters.get("project"), parameters.get("run")];
  return (
    <>
      <header class="top">
        <a class="brand" href={linkTo("runs")}>
          <svg viewBox="0 0 16 16" aria-hidden="true">
            <path d="M1 2h9v3H1zm0 9h9v3H1z" fill="var(--accent)" />
            <path d="M1 6.5h14v3H1z" fill="var(--warm)" />
          </svg>
          stepwatch
        </a>
        <nav aria-label="Sections">
          {Object.entries(SECTIONS).map(([name, label]) => (
            <a key={name} href={linkBack(name)} aria-current={name === section && "page"}>
              {label}
            </a>
          ))}
        </nav>
        <button type="button" class="plain push" onClick={toggleTheme}>
          {theme.useValue() === "dark" ? "Light" : "Dark"} theme
        </button>
        {token && !isRefused && (
          <button type="button" class="plain" onClick={() => setToken(null)}>
            Sign out
          </button>
        )}
      </header>
      <main class="stack">
        <ServerWarning />
        {isRefused ? (
          <TokenPage key={token} wasWrong={token !== null} />
        ) : (
          <Page key={JSON.stringify([page, subject, token])} />
        )}
      </main>
    </>
  );
}

addEventListener("keydown", (event) => {
  const search = document.querySelector<HTMLElement>("input[type=search]");
  if (event.key !== "/" || !search || (event.target as HTMLElement).matches("input, textarea"))
    return;
  event.preventDefault();
  search.focus();
});

render(<App />, document.getElementById("app") as HTMLElement);
