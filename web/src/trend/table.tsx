// The stored samples of the chosen series, with a row for each time.

import type { VNode } from "preact";
import { valueText } from "../format";
import { useLoad } from "../hooks";
import { clockText } from "../time/instant";
import { refreshMillis, SECOND } from "../time/range";
import { Blank, Failure, Quality, Swatch, Table } from "../ui/controls";
import { Pager, readPage } from "../ui/pages";
import { ShowAll } from "../ui/timebar";
import type { ViewProps } from "../view";
import type { Pen } from "./pens";

const ROWS = 200;

export function SampleTable({ view, change, pens }: ViewProps & { pens: Pen[] }): VNode {
  const paths = pens.map(({ path }) => path);
  const pause = view.pages.length ? undefined : refreshMillis(view.period, 2 * SECOND);
  const { data, error, isStale } = useLoad(
    [paths, view.period, view.pages],
    (signal) => readPage(view, paths, ROWS, "", signal),
    pause,
  );
  const head = pens.map(({ name, colour, series }) => (
    <>
      <Swatch colour={colour} /> {name} <small>{series?.unit}</small>
    </>
  ));
  const rows = data?.rows.map(({ nanos, samples }) => [
    clockText(nanos, view.zone),
    ...paths
      .map((path) => samples.get(path))
      .map((sample) => sample && [<Quality name={sample.q} />, " ", valueText(sample)]),
  ]);
  return (
    <>
      <Failure error={error} />
      <div class="card fill" aria-busy={isStale} key={view.pages.length}>
        {rows?.length ? (
          <Table label="Samples" head={["Time", ...head]} rows={rows} />
        ) : (
          rows &&
          !isStale && (
            <Blank title="No samples in this range">
              <ShowAll paths={paths} change={change} />
            </Blank>
          )
        )}
      </div>
      {data && <Pager view={view} change={change} page={data} />}
    </>
  );
}
