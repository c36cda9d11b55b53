// Turns through raw samples, newest first.

import type { VNode } from "preact";
import { type Entry, history, type Sample } from "../api/series";
import { nanosOf, rfc3339 } from "../time/instant";
import { rangeOf, startAndEnd } from "../time/range";
import type { View, ViewProps } from "../view";

export interface Page {
  /** One for each time that any of the series has. */
  rows: { nanos: bigint; samples: Map<string, Sample> }[];
  entries: Entry[];
  hasOlder: boolean;
}

export async function readPage(
  view: View,
  path: string[],
  limit: number,
  where: string,
  signal: AbortSignal,
): Promise<Page> {
  const [{ start, end }, before] = [startAndEnd(rangeOf(view.period)), view.pages.at(-1)];
  // A range that follows live moves past a page that is left open.
  if (before !== undefined && before <= nanosOf(start)) return { rows: [], entries: [], hasOlder: false };
  const entries = await history(
    {
      path,
      start,
      end: before === undefined || before > nanosOf(end) ? end : rfc3339(before),
      direction: "backward",
      limit,
      where: where || undefined,
    },
    signal,
  );
  const byTime = new Map<string, Map<string, Sample>>();
  for (const { path, samples } of entries) {
    for (const sample of samples)
      byTime.set(sample.t, (byTime.get(sample.t) ?? new Map<string, Sample>()).set(path, sample));
  }
  // Each series gave `limit` samples or all it has, so the newest `limit` rows are complete.
  const rows = [...byTime].map(([time, samples]) => ({ nanos: nanosOf(time), samples }));
  rows.sort((a, b) => Number(b.nanos - a.nanos));
  return {
    rows: rows.slice(0, limit),
    entries,
    hasOlder: rows.length > limit || entries.some(({ next }) => next),
  };
}

export function Pager({ view, change, page }: ViewProps & { page: Page }): VNode {
  const { at } = view;
  const oldest = page.rows.slice(-1).map(({ nanos }) => nanos);
  return (
    <div class="pager">
      <button
        type="button"
        disabled={!view.pages.length}
        onClick={() => change({ pages: view.pages.slice(0, -1) })}
      >
        Newer
      </button>
      <span>Page {view.pages.length + 1}</span>
      <button
        type="button"
        disabled={!page.hasOlder}
        onClick={() => change({ pages: [...new Set([...view.pages, ...oldest])] })}
      >
        Older
      </button>
      {at !== undefined && (
        <button type="button" onClick={() => change({ pages: [at + 1n] })}>
          To the cursor
        </button>
      )}
    </div>
  );
}
