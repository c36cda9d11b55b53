import { useEffect, useMemo, useState } from "preact/hooks";
import { serverNow } from "../api/http";
import { type Entry, history } from "../api/series";
import { type Loaded, useLoad } from "../hooks";
import { type Period, type Range, rangeOf, refreshMillis, startAndEnd } from "../time/range";

/**
 * A read takes time for each column of each series. A few lines get a column for each pixel, and many share these.
 * Each column keeps its extremes at their own times, so a wider one loses no peak.
 */
const COLUMNS_IN_ALL = 4000;
const MIN_COLUMNS = 300;

/**
 * The samples at hand are redrawn in a new range while finer ones are on their way. If they are this many, that would
 * only delay a quick answer, so it waits a moment.
 */
const DENSE_SAMPLES = 8000;
const PATIENCE_MILLIS = 250;

type Plotted = Loaded<{ now: number; entries: Entry[] }> & { range: Range };

export function usePlot(path: string[], period: Period, width: number, where?: string): Plotted {
  const allowed = Math.max(Math.ceil(COLUMNS_IN_ALL / path.length), MIN_COLUMNS);
  // In steps, so that not every pixel of a resize reads again.
  const pixels = Math.min(Math.ceil(width / 100) * 100, allowed);
  const { data, ...state } = useLoad(
    [path, period, pixels, where],
    async (signal) => {
      const now = serverNow();
      const asked = { path, mode: "plot", ...startAndEnd(rangeOf(period, now)), pixels, bounds: true, where };
      return { now, period, entries: pixels ? await history(asked, signal) : [] };
    },
    refreshMillis(period),
  );
  const [overdue, setOverdue] = useState<typeof data>();
  useEffect(() => {
    const timer = state.isStale ? setTimeout(() => setOverdue(data), PATIENCE_MILLIS) : undefined;
    return () => clearTimeout(timer);
  }, [state.isStale, data]);
  const isDense = data && data.entries.reduce((sum, { samples }) => sum + samples.length, 0) > DENSE_SAMPLES;
  const shown = state.isStale && isDense && overdue !== data ? data.period : period;
  const { from, to } = rangeOf(shown, data?.now ?? 0);
  return { ...state, data, range: useMemo(() => ({ from, to }), [from, to]) };
}
