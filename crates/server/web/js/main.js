// Logs in, and shows the page that the address names. No address makes the page change anything.

import { keepToken, keptToken, scopeOf } from "./lib/api.js";
import { put } from "./lib/dom.js";
import { applyTheme } from "./lib/theme.js";
import { consolePage } from "./pages/console.js";
import { destinationsPage } from "./pages/destinations.js";
import { jobsPage } from "./pages/jobs.js";
import { loginPage } from "./pages/login.js";
import { newSyncPage } from "./pages/new-sync.js";
import { overviewPage } from "./pages/overview.js";
import { poolsPage } from "./pages/pools.js";
import { sourcesPage } from "./pages/sources.js";
import { syncPage } from "./pages/sync.js";
import { tokensPage } from "./pages/tokens.js";
import { viewsPage } from "./pages/views.js";
import { failure } from "./ui/notices.js";
import { shell } from "./ui/shell.js";

/** @import { Child } from "./lib/dom.js" */
/** @import { IconName } from "./ui/icons.js" */

/** @type {{route: string, title: string, icon: IconName, page: (scope: string) => Child}[]} */
const SECTIONS = [
  { route: "", title: "Syncs", icon: "sync", page: overviewPage },
  { route: "pools", title: "Pools", icon: "pool", page: poolsPage },
  { route: "views", title: "Views", icon: "view", page: viewsPage },
  { route: "jobs", title: "Jobs", icon: "job", page: jobsPage },
  { route: "sql", title: "SQL", icon: "console", page: consolePage },
  { route: "sources", title: "Sources", icon: "source", page: sourcesPage },
  { route: "destinations", title: "Destinations", icon: "destination", page: destinationsPage },
  { route: "tokens", title: "Tokens", icon: "token", page: tokensPage },
];

/** @type {(() => void) | undefined} */
let showPage;

/** @param {string} token */
async function logIn(token) {
  const scope = await scopeOf(token);
  if (!scope) return false;
  keepToken(token);
  const sections = SECTIONS.filter(({ route }) => scope === "admin" || route === "sql");
  const { element, main, mark } = shell(sections, logOut);
  put(document.body, element);
  showPage = () => {
    const [, route = "", name] = location.hash.split("/").map(unescaped);
    const section = sections.find((section) => section.route === route) ?? sections[0];
    let [title, page] = [section.title, () => section.page(scope)];
    if (scope === "admin" && route === "new-sync") [title, page] = ["New sync", newSyncPage];
    if (scope === "admin" && route === "syncs" && name) [title, page] = [name, () => syncPage(name)];
    for (const open of document.querySelectorAll("dialog")) open.close();
    document.title = `${title} · chferry`;
    mark(section.route);
    put(main, page());
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  };
  showPage();
  return true;
}

/** @param {string} segment */
function unescaped(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function logOut() {
  keepToken(null);
  showLogin();
}

function showLogin() {
  showPage = undefined;
  document.title = "Log in · chferry";
  put(document.body, loginPage(logIn));
}

async function start() {
  const linked = location.hash.match(/^#token=(.+)/)?.[1];
  if (linked) history.replaceState(null, "", "#/");
  try {
    // A link with a wrong token logs nobody out.
    for (const token of [linked, keptToken()]) if (token && (await logIn(token))) return;
    showLogin();
  } catch (error) {
    showLogin();
    document.querySelector("main")?.append(failure(error));
  }
}

addEventListener("hashchange", () => (location.hash.startsWith("#token=") ? start() : showPage?.()));
addEventListener("tokenrefused", () => showPage && logOut());
applyTheme();
start();
