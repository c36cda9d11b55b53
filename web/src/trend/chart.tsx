// The lines, bands and marks of the chosen series, with the values and objects at the cursor.

import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { history, isBad, isNumber, isObject, type Sample } from "../api/series";
import { Lane } from "../chart/lane";
import { axesOf, gutters } from "../chart/layout";
import { Plot, type Reading } from "../chart/plot";
import { Timeline } from "../chart/timeline";
import { trace } from "../chart/trace";
import { usePlot } from "../chart/use-plot";
import { useLoad, useSize } from "../hooks";
import { Frame } from "../objects/frame";
import { millisOf, nanosOf, rfc3339, toMillis, toNanos } from "../time/instant";
import { Failure } from "../ui/controls";
import { ShowAll } from "../ui/timebar";
import type { ViewProps } from "../view";
import { Legend } from "./legend";
import type { Pen } from "./pens";

/** Axes may take this share of the width. Past it, each unit gets a pane of its own. */
const MAX_GUTTER_SHARE = 0.3;

/** The stored samples on both sides of a time, however far the plot is thinned. */
async function readAround(path: string[], nanos: bigint, signal: AbortSignal) {
  const entries = await history(
    { path, start: rfc3339(nanos), end: rfc3339(nanos + 1n), bounds: true },
    signal,
  );
  const sides = entries.map(({ path, samples }): [string, { before?: Sample; after?: Sample }] => {
    const stored = samples.filter(({ q }) => q !== "BadBoundNotFound");
    const isAfter = ({ t }: Sample) => nanosOf(t) > nanos;
    return [path, { before: stored.findLast((sample) => !isAfter(sample)), after: stored.find(isAfter) }];
  });
  return { nanos, sides: new Map(sides) };
}

export function TrendChart({
  view,
  change,
  pens,
  paths,
}: ViewProps & { pens: Pen[]; paths: string[] }): VNode {
  const [element, { width }] = useSize<HTMLDivElement>();
  const { data, range, error, isStale } = usePlot(paths, view.period, width);
  const traces = useMemo(
    () =>
      pens.flatMap((pen) => {
        const entry = data?.entries.find(({ path }) => path === pen.path);
        return data && entry ? { pen, ...trace(entry, pen, data.now) } : [];
      }),
    [pens, data],
  );
  const panes = useMemo(() => {
    const lines = traces.flatMap(({ pen, line }) => (line && !pen.isHidden ? line : []));
    const overlaid = view.show === "stacked" ? undefined : axesOf(lines, range, false);
    const { left, right } = gutters([overlaid ?? []]);
    if (overlaid && left + right <= width * MAX_GUTTER_SHARE) return lines.length ? [overlaid] : [];
    return axesOf(lines, range, true).map((axis) => [axis]);
  }, [traces, range, view.show, width]);

  const [hover, setHover] = useState<bigint>();
  const cursor = hover ?? view.at;
  const moment = cursor ?? toNanos(range.to) - 1n;
  const read = data ? paths : [];
  const around = useLoad([read, moment], (signal) => readAround(read, moment, signal));
  const frames = pens.flatMap((pen) => {
    const [{ before, after } = {}, nanos] = [around.data?.sides.get(pen.path), around.data?.nanos ?? 0n];
    const distance = ({ t }: Sample) => Math.abs(millisOf(t) - toMillis(nanos));
    const near = [before, cursor === undefined ? undefined : after]
      .filter((it) => it !== undefined)
      .filter(isObject);
    const [sample] = near.sort((a, b) => distance(a) - distance(b));
    return sample && !pen.isHidden ? (
      <Frame
        key={pen.path}
        name={pen.name}
        sample={sample}
        zone={view.zone}
        cursor={cursor === undefined ? undefined : nanos}
      />
    ) : (
      []
    );
  });
  const valueOf = (path: string) => around.data?.sides.get(path)?.before;
  const reading: Reading = (line) => {
    const sample = valueOf(traces.find((trace) => trace.line === line)?.pen.path ?? "");
    return sample && isNumber(sample) && !isBad(sample) ? [millisOf(sample.t), Number(sample.v)] : undefined;
  };
  const isEmpty = useMemo(
    () =>
      !data?.entries.some(({ samples }) =>
        samples.slice(0, 2).some(({ t }) => millisOf(t) >= range.from && millisOf(t) < range.to),
      ),
    [data, range],
  );

  return (
    <>
      <Failure error={error ?? around.error} />
      <div class={`card chart ${panes.length ? "tall" : ""}`} ref={element} aria-busy={isStale}>
        {data && (
          <Timeline
            range={range}
            zone={view.zone}
            {...gutters(panes)}
            at={view.at}
            hover={hover}
            onRange={(period, weight) => change({ period }, weight)}
            onHover={setHover}
            onPin={(at) => change({ at }, "minor")}
          >
            {(scale) => [
              panes.map((axes) => (
                <Plot axes={axes} scale={scale} reading={cursor === undefined ? undefined : reading} />
              )),
              traces.map((trace) => {
                const { path, name, colour, isHidden } = trace.pen;
                const hasLane = !isHidden && trace.states.length + trace.marks.length > 0;
                return hasLane && <Lane key={path} name={name} colour={colour} trace={trace} scale={scale} />;
              }),
            ]}
          </Timeline>
        )}
        {isEmpty && !isStale && !error && paths.length > 0 && (
          <div class="hint">
            No samples in this range <ShowAll paths={paths} change={change} />
          </div>
        )}
      </div>
      <div class="readings">
        <Legend
          view={view}
          change={change}
          pens={pens}
          traces={traces}
          range={range}
          valueOf={valueOf}
          cursor={cursor}
        />
        {frames.length > 0 && <div class="frames">{frames}</div>}
      </div>
    </>
  );
}
