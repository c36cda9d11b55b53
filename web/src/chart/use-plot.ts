import { useMemo } from "preact/hooks";
import { serverNow } from "../api/http";
import { type Entry, history } from "../api/series";
import { type Loaded, useLoad } from "../hooks";
import { type Period, type Range, rangeOf, refreshMillis, startAndEnd } from "../time/range";

/** The range changes at once, so that the samples at hand are redrawn while finer ones are on their way. */
type Plotted = Loaded<{ now: number; entries: Entry[] }> & { range: Range };

/** Each column has its extremes, so two pixels a column lose nothing that the eye would see. */
export function usePlot(path: string[], period: Period, width: number, where?: string): Plotted {
  const pixels = Math.ceil(width / 100) * 50;
  const { data, ...state } = useLoad(
    [path, period, pixels, where],
    async (signal) => {
      const now = serverNow();
      const asked = { path, mode: "plot", ...startAndEnd(rangeOf(period, now)), pixels, bounds: true, where };
      return { now, entries: pixels ? await history(asked, signal) : [] };
    },
    refreshMillis(period),
  );
  const { from, to } = rangeOf(period, data?.now ?? 0);
  return { ...state, data, range: useMemo(() => ({ from, to }), [from, to]) };
}
