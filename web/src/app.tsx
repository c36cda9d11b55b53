// The frame around the views, and the choice between them, the login and the empty store.

import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { get, setToken, token, UNAUTHORIZED, WARNED } from "./api/http";
import { children } from "./api/series";
import { Sidebar } from "./browse/sidebar";
import { Welcome } from "./browse/welcome";
import { useKeys, useLoad } from "./hooks";
import { Gallery } from "./objects/gallery";
import { Query } from "./query/query";
import { Status } from "./status/status";
import { Trend } from "./trend/trend";
import { Failure, IconButton } from "./ui/controls";
import { Help } from "./ui/help";
import { Login } from "./ui/login";
import { changed, href, TABS, useView, type View, type ViewProps } from "./view";

const TITLES = { trend: "Trend", objects: "Objects", query: "Query", status: "Status" };
const THEME_KEY = "annal.theme";
const WAIT_FOR_DATA_MILLIS = 2000;

interface Caller {
  name: string;
  has_token: boolean;
  rights: string[];
}

function ThemeButton(): VNode {
  const [theme, setTheme] = useState(localStorage.getItem(THEME_KEY));
  useLayoutEffect(() => void (document.documentElement.style.colorScheme = theme ?? ""), [theme]);
  const toggle = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (theme ?? system) === "dark" ? "light" : "dark";
    if (next === system) localStorage.removeItem(THEME_KEY);
    else localStorage.setItem(THEME_KEY, next);
    setTheme(localStorage.getItem(THEME_KEY));
  };
  return <IconButton icon="theme" class="plain" label="Switch between light and dark" onClick={toggle} />;
}

function Warning(): VNode | null {
  const [text, setText] = useState<string | null>(null);
  useLayoutEffect(() => {
    const show = (event: Event) => setText((event as CustomEvent<string | null>).detail);
    addEventListener(WARNED, show);
    return () => removeEventListener(WARNED, show);
  }, []);
  return text ? (
    <p class="notice" role="alert">
      Warning: {text}.
    </p>
  ) : null;
}

function Explorer({ needsToken, ...props }: ViewProps & { needsToken: boolean }): VNode {
  const [isEmpty, setEmpty] = useState(false);
  const look = async (signal: AbortSignal) =>
    setEmpty((await children("root", 1, signal)).nodes.length === 0);
  useLoad([], look, isEmpty ? WAIT_FOR_DATA_MILLIS : undefined);
  if (isEmpty) return <Welcome needsToken={needsToken} />;
  return (
    <>
      <Sidebar {...props} />
      {props.view.tab === "trend" ? <Trend {...props} /> : <Gallery {...props} />}
    </>
  );
}

export function App(): VNode {
  const props = useView();
  const { view, change } = props;
  const [isLockedOut, setLockedOut] = useState(false);
  const [logins, setLogins] = useState(0);
  const [isHelping, setHelping] = useState(false);
  const caller = useLoad([logins], async (signal) => {
    const caller = await get<Caller>("api/v1/whoami", {}, signal);
    const mayRead = caller.rights.includes("read");
    setLockedOut(!mayRead);
    if (!mayRead) throw new Error(`The token “${caller.name}” may not read.`);
    return caller;
  });
  useLayoutEffect(() => {
    const lock = () => setLockedOut(true);
    addEventListener(UNAUTHORIZED, lock);
    return () => removeEventListener(UNAUTHORIZED, lock);
  }, []);
  useEffect(() => void (document.title = `${TITLES[view.tab]} · annal`), [view.tab]);
  const toTab = (tab: View["tab"]) => ({ tab, show: tab === view.tab ? view.show : ("chart" as const) });
  useKeys({
    ...Object.fromEntries(TABS.map((tab, index) => [index + 1, () => change(toTab(tab))])),
    "?": () => setHelping(true),
  });
  const logOut = () => {
    setToken();
    location.reload();
  };

  return (
    <>
      <header class="top">
        <a class="brand" href="#trend">
          <img src="web/icon.svg" alt="" /> <span>annal</span>
        </a>
        <nav hidden={isLockedOut}>
          {TABS.map((tab) => (
            <a href={href(changed(view, toTab(tab)))} aria-current={tab === view.tab ? "page" : undefined}>
              {TITLES[tab]}
            </a>
          ))}
        </nav>
        <span class="spacer" />
        <IconButton icon="keys" class="plain wide-only" label="Keys" onClick={() => setHelping(true)} />
        <ThemeButton />
        {token() && !isLockedOut && caller.data?.has_token && (
          <>
            <small class="wide-only">{caller.data.name}</small>
            <IconButton icon="leave" class="plain" label="Log out" onClick={logOut} />
          </>
        )}
      </header>
      {view.unread.length > 0 && (
        <p class="notice" role="alert">
          This link’s {view.unread.join(" and ")} could not be used. It takes a <code>from</code> before a{" "}
          <code>to</code>, like 2026-03-01T08:00:00Z, or else <code>last=8h</code>, and a zone like
          Europe/Berlin.
        </p>
      )}
      <Warning />
      <div class="body">
        {isLockedOut ? (
          <Login
            error={token() && !caller.isStale ? (caller.error ?? "The token is no longer valid.") : undefined}
            onToken={() => setLogins(logins + 1)}
          />
        ) : !caller.data ? (
          <main>
            <Failure error={caller.error} />
          </main>
        ) : view.tab === "status" ? (
          <Status {...props} />
        ) : view.tab === "query" ? (
          <Query {...props} />
        ) : (
          <Explorer {...props} needsToken={caller.data.has_token} />
        )}
      </div>
      {isHelping && <Help onClose={() => setHelping(false)} />}
    </>
  );
}
