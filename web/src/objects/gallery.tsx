// The objects of the chosen series, newest first, filtered by their attributes.

import type { VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { history, isObject, type Scalar, search } from "../api/series";
import { Lane } from "../chart/lane";
import { gutters } from "../chart/layout";
import { Timeline } from "../chart/timeline";
import { trace } from "../chart/trace";
import { usePlot } from "../chart/use-plot";
import { scalarText } from "../format";
import { useLoad, useSize } from "../hooks";
import { clockText } from "../time/instant";
import { refreshMillis, SECOND } from "../time/range";
import { type Pen, usePens } from "../trend/pens";
import { Blank, Failure, IconButton, Quality } from "../ui/controls";
import { Icon } from "../ui/icon";
import { Pager, readPage } from "../ui/pages";
import { ShowAll, TimeBar } from "../ui/timebar";
import type { ViewProps } from "../view";
import { Enlarged } from "./frame";
import { Preview } from "./preview";

const PAGE = 48;
const SHOWN_ATTRIBUTES = 6;
/** No index tells which series have objects, so only a store this small is searched for them. */
const MAX_SEARCHED_SERIES = 5000;

/** Those that have an object among their last `limit` samples. */
async function withObjects(path: string[], limit: number, signal: AbortSignal) {
  const entries = await history({ path, direction: "backward", limit }, signal);
  return entries.filter(({ samples }) => samples.some(isObject)).map(({ path }) => path);
}

function narrowed(where: string, name: string, value: Scalar): string {
  const quoted = (text: string) =>
    /^(?!(not|and|or)$)[\w.-]+$/i.test(text) ? text : `"${text.replace(/["\\]/g, "\\$&")}"`;
  const condition = `${quoted(name)}=${quoted(scalarText(value))}`;
  if (!where.trim() || where === condition) return condition;
  return `${/\bor\b/i.test(where) ? `(${where})` : where} and ${condition}`;
}

function Suggestions({ view, change }: ViewProps): VNode {
  const { data } = useLoad([], async (signal) => {
    const isSmall = (await search({ limit: 0 }, signal)).total <= MAX_SEARCHED_SERIES;
    return withObjects(isSmall ? ["root.**"] : [], 1, signal);
  });
  return (
    <Blank title="Choose a series with objects">
      <p>Click a camera, or any series of frames, scans or files, in the tree.</p>
      <div class="examples">
        {data?.slice(0, 12).map((path) => (
          <button type="button" onClick={() => change({ paths: [...view.paths, path] })}>
            {path}
          </button>
        ))}
      </div>
    </Blank>
  );
}

function Filter({ view, change, error }: ViewProps & { error: string | undefined }): VNode {
  const [text, setText] = useState(view.where);
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => setText(view.where), [view.where]);
  useEffect(() => {
    const place = Number(/at character (\d+)/.exec(error ?? "")?.[1]);
    if (!place) return;
    input.current?.focus();
    input.current?.setSelectionRange(place - 1, place);
  }, [error]);
  const apply = (event: Event) => {
    event.preventDefault();
    change({ where: text.trim() });
  };
  return (
    <form class="toolbar filter" onSubmit={apply}>
      <input
        ref={input}
        aria-label="Filter by attribute"
        placeholder="Filter by attribute, as in speed>80 and colour=red"
        spellcheck={false}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      {view.where && (
        <IconButton icon="close" label="Clear the filter" onClick={() => change({ where: "" })} />
      )}
      <button class="primary">Filter</button>
    </form>
  );
}

function Marks({ view, change, pens }: ViewProps & { pens: Pen[] }): VNode {
  const [element, { width }] = useSize<HTMLDivElement>();
  const { data, range } = usePlot(
    pens.map(({ path }) => path),
    view.period,
    width,
    view.where || undefined,
  );
  const traces = useMemo(
    () =>
      new Map(data?.entries.map((entry) => [entry.path, trace(entry, { name: "", colour: "" }, data.now)])),
    [data],
  );
  return (
    <div class="card chart" ref={element}>
      {data && (
        <Timeline
          range={range}
          zone={view.zone}
          {...gutters([])}
          onRange={(period, weight) => change({ period }, weight)}
        >
          {(scale) =>
            pens.map(({ path, name, colour }) => (
              <Lane
                key={path}
                name={name}
                colour={colour}
                trace={traces.get(path) ?? { states: [], flaws: [], marks: [] }}
                scale={scale}
              />
            ))
          }
        </Timeline>
      )}
    </div>
  );
}

function Tiles({ view, change, pens }: ViewProps & { pens: Pen[] }): VNode {
  const paths = pens.map(({ path }) => path);
  const [open, setOpen] = useState<string>();
  const pause = view.pages.length || open ? undefined : refreshMillis(view.period, 5 * SECOND);
  const { data, error, isStale } = useLoad(
    [paths, view.period, view.pages, view.where],
    (signal) => readPage(view, paths, PAGE, view.where, signal),
    pause,
  );
  // The tiles stand still while one is enlarged.
  const still = useRef(data);
  if (!open) still.current = data;
  const tiles = (still.current?.rows ?? []).flatMap(({ nanos, samples }) =>
    pens.flatMap(({ path, name }) => {
      const sample = samples.get(path);
      return sample && isObject(sample) ? { nanos, name, sample } : [];
    }),
  );
  const place = tiles.findIndex(({ sample }) => sample.v.url === open);
  const [enlarged, turn] = [tiles[place], (by: number) => setOpen(tiles[place + by]?.sample.v.url ?? open)];
  return (
    <>
      <Filter view={view} change={change} error={error} />
      <Failure error={error} />
      {!error && <Marks view={view} change={change} pens={pens} />}
      <div class="gallery" aria-busy={isStale}>
        {tiles.map(({ nanos, name, sample }) => (
          <figure class="card" key={sample.v.url}>
            <button
              type="button"
              class="bare"
              aria-label={`Enlarge ${clockText(nanos, view.zone)}`}
              onClick={() => setOpen(sample.v.url)}
            >
              <Preview object={sample.v} size="small" />
            </button>
            <figcaption>
              <b>{clockText(nanos, view.zone)}</b>
              {pens.length > 1 && <small>{name}</small>}
              <div class="tags">
                <Quality name={sample.q} />
                {Object.entries(sample.v.attrs)
                  .slice(0, SHOWN_ATTRIBUTES)
                  .map(([name, value]) => (
                    <button
                      type="button"
                      class="tag"
                      title="Show only these"
                      onClick={() => change({ where: narrowed(view.where, name, value) })}
                    >
                      <small>{name}</small> {scalarText(value)}
                    </button>
                  ))}
              </div>
            </figcaption>
          </figure>
        ))}
      </div>
      {data && !tiles.length && !isStale && (
        <Blank title={`No ${view.where ? "such " : ""}objects in this range`}>
          <ShowAll paths={paths} change={change} />
        </Blank>
      )}
      {data && (data.hasOlder || view.pages.length > 0) && <Pager view={view} change={change} page={data} />}
      {enlarged && (
        <Enlarged
          name={enlarged.name}
          sample={enlarged.sample}
          zone={view.zone}
          onClose={() => setOpen(undefined)}
          onKeyDown={({ key }) => turn({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0)}
        >
          <div class="pager">
            <IconButton icon="back" label="Newer object" onClick={() => turn(-1)} />
            {place + 1} of {tiles.length}
            <IconButton icon="chevron" label="Older object" onClick={() => turn(1)} />
          </div>
          <button type="button" onClick={() => change({ tab: "trend", show: "chart", at: enlarged.nanos })}>
            <Icon name="trend" /> Show in the trend
          </button>
        </Enlarged>
      )}
    </>
  );
}

export function Gallery(props: ViewProps): VNode {
  const { pens, known, error, note } = usePens(props);
  const found = useLoad([known], (signal) => withObjects(known, 100, signal));
  const shown = pens.filter(({ path }) => found.data?.includes(path));
  return (
    <main>
      <div class="toolbar">
        <TimeBar {...props} />
      </div>
      <Failure error={error ?? found.error} />
      {note && <p class="notice">{note}</p>}
      {shown.length ? (
        <Tiles {...props} pens={shown} />
      ) : (
        !found.isStale && pens.every((pen) => pen.series ?? pen.isUnknown) && <Suggestions {...props} />
      )}
    </main>
  );
}
