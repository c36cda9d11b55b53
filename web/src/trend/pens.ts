// The series that a view names, each with its colour.

import { useEffect, useMemo, useState } from "preact/hooks";
import { search, type Series } from "../api/series";
import { penColour } from "../chart/colours";
import { countText, pathText, seriesName } from "../format";
import { useLoad } from "../hooks";
import { hasCurrentPaths, MAX_PATHS, type ViewProps } from "../view";

export interface Pen {
  path: string;
  name: string;
  colour: string;
  isHidden: boolean;
  series: Series | undefined;
  isUnknown: boolean;
}

/** A pattern in the URL is replaced with the paths that it matches, and only then is anything read. */
export function usePens({ view, change }: ViewProps): {
  pens: Pen[];
  known: string[];
  error: string | undefined;
  note: string | undefined;
} {
  const [matched, setMatched] = useState(0);
  const { data, error, isStale } = useLoad([view.paths], async (signal) => {
    const found = view.paths.length
      ? await search({ path: view.paths, limit: MAX_PATHS }, signal)
      : undefined;
    setMatched((old) => (found?.total === MAX_PATHS ? Math.max(old, MAX_PATHS) : (found?.total ?? 0)));
    return found?.series ?? [];
  });
  const note =
    matched > MAX_PATHS
      ? `Only ${MAX_PATHS} of the link’s ${countText(matched)} series are shown.`
      : undefined;
  useEffect(() => {
    const added = isStale
      ? []
      : (data ?? []).map(({ path }) => path).filter((path) => !view.paths.includes(path));
    const kept = view.paths.filter((path) => data?.some((series) => series.path === path));
    if (added.length && hasCurrentPaths({ paths: view.paths }))
      change({ paths: [...kept, ...added] }, "minor");
  }, [data, isStale, view.paths, change]);
  const key = JSON.stringify([view.paths, view.hidden]);
  return useMemo(() => {
    const [paths, hidden] = JSON.parse(key) as [string[], string[]];
    const pens = paths.map((path, index) => {
      const series = data?.find((series) => series.path === path);
      const name = series ? seriesName(series) : pathText(path);
      return {
        path,
        name,
        series,
        colour: penColour(index),
        isHidden: hidden.includes(path),
        isUnknown: !series && !isStale,
      };
    });
    return { pens, known: pens.filter((pen) => pen.series).map((pen) => pen.path), error, note };
  }, [key, data, error, note, isStale]);
}
