// Everything that the page shows, as it is kept in the URL's fragment.

import { useEffect, useState } from "preact/hooks";
import { isZone, LOCAL_ZONE, parseTime, rfc3339, toMillis } from "./time/instant";
import { bounded, durationText, HOUR, parseDuration, type Period, startAndEnd } from "./time/range";

export const TABS = ["trend", "objects", "query", "status"] as const;
export const MAX_PATHS = 40;

export interface View {
  tab: (typeof TABS)[number];
  paths: string[];
  hidden: string[];
  period: Period;
  zone: string;
  /** Where the cursor is pinned. */
  at: bigint | undefined;
  show: "chart" | "stacked" | "lines" | "table";
  /** The end of each page that was turned to, newest first. */
  pages: bigint[];
  where: string;
  language: "promql" | "sql";
  query: string;
  /** The parts of the URL that make no sense. */
  unread: string[];
}

/** A change is a step that the browser's Back undoes, unless it is `minor`. */
export type Change = (change: Partial<View>, weight?: "minor") => void;

export interface ViewProps {
  view: View;
  change: Change;
}

function oneOf<T>(text: string | null, ...choices: readonly [T, ...T[]]): T {
  return choices.find((choice) => choice === text) ?? choices[0];
}

function parse(fragment: string): View {
  const [, tab = "", rest] = /^#?([^?]*)(.*)/s.exec(fragment) ?? [];
  const given = new URLSearchParams(rest);
  const text = (name: string) => given.get(name) ?? "";
  const zone = isZone(text("tz")) ? text("tz") : LOCAL_ZONE;
  // In a link that was typed, the plus of an offset arrives as a space.
  const time = (name: string) => parseTime(text(name).replace(/(T\S+) (?=\d)/i, "$1+"), zone);
  const [from, to, at, last] = [time("from"), time("to"), time("at"), parseDuration(text("last"))];
  const isFixed = from !== undefined && to !== undefined && from < to;
  const paths = [...new Set(given.getAll("path"))];
  const understood = {
    from: isFixed,
    to: isFixed,
    last,
    at: at !== undefined,
    tz: isZone(text("tz")),
    path: paths.length <= MAX_PATHS,
  };
  const unread = Object.entries(understood).filter(([name, isRead]) => given.has(name) && !isRead);
  return {
    unread: unread.map(([name]) =>
      name === "path" ? `more than ${MAX_PATHS} paths` : `${name}=${text(name)}`,
    ),
    tab: oneOf(tab, ...TABS),
    paths: paths.slice(0, MAX_PATHS),
    hidden: given.getAll("hide"),
    period: isFixed ? bounded({ from: toMillis(from), to: toMillis(to) }) : { last: last ?? HOUR },
    zone,
    at,
    show: oneOf(given.get("show"), "chart", "stacked", "lines", "table"),
    pages: given.getAll("page").flatMap((page) => parseTime(page, zone) ?? []),
    where: text("where"),
    language: oneOf(given.get("lang"), "promql", "sql"),
    query: text("q"),
  };
}

export function href(view: View): string {
  const { period } = view;
  const fixed = "last" in period ? undefined : startAndEnd(period);
  const parameters = {
    path: view.paths,
    hide: view.hidden.filter((path) => view.paths.includes(path)),
    last: "last" in period && period.last !== HOUR && durationText(period.last),
    from: fixed?.start,
    to: fixed?.end,
    at: view.at !== undefined && rfc3339(view.at),
    tz: view.zone !== LOCAL_ZONE && view.zone,
    show: view.show !== "chart" && view.show,
    page: view.pages.map(rfc3339),
    where: view.where,
    lang: view.language !== "promql" && view.language,
    q: view.query,
  };
  const spelled = (value: string) =>
    encodeURIComponent(value.toWellFormed()).replace(/%3A|%2F/g, decodeURIComponent);
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? `${name}=${spelled(value)}` : [])),
  );
  return `#${view.tab}${pairs.length ? "?" : ""}${pairs.join("&")}`;
}

export function changed(view: View, change: Partial<View>): View {
  const keepsPages = !["tab", "paths", "period", "where", "show"].some((key) => key in change);
  return { ...view, pages: keepsPages ? view.pages : [], ...change };
}

/** Whether the URL still has a view's paths. An effect can run after the user has gone to another link. */
export function hasCurrentPaths({ paths }: Pick<View, "paths">): boolean {
  return JSON.stringify(parse(location.hash).paths) === JSON.stringify(paths);
}

const change: Change = (change, weight) => {
  const target = href(changed(parse(location.hash), change));
  history[weight ? "replaceState" : "pushState"](null, "", target);
  dispatchEvent(new Event("hashchange"));
};

export function useView(): ViewProps {
  const [view, setView] = useState(() => parse(location.hash));
  useEffect(() => {
    const update = () => setView(parse(location.hash));
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return { view, change };
}
