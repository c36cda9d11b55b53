// The cards of the status view.

import type { ComponentChildren, VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { penColour } from "../chart/colours";
import { axesOf, gutters } from "../chart/layout";
import { Plot } from "../chart/plot";
import { Timeline } from "../chart/timeline";
import { bytesText, countText, secondsText } from "../format";
import { clockText, millisOf, toNanos } from "../time/instant";
import { MINUTE, type Range, SECOND } from "../time/range";
import { Table } from "../ui/controls";
import { type Figures, type Ranking, type Scrub, total } from "./figures";

const RATE_SPAN = 15 * MINUTE;
const RATE_STEP_SECONDS = 5;
const TIMINGS = {
  annal_fsync_duration_seconds: "Fsync",
  annal_flush_duration_seconds: "Flush",
  annal_compaction_duration_seconds: "Compaction",
  annal_iotdb_call_duration_seconds: "IoTDB calls",
  annal_http_request_duration_seconds: "",
};

interface Props {
  data: Figures;
  zone: string;
}

function words(name: string): string {
  return name.replaceAll("_", " ");
}

function when(time: string, zone: string): string {
  return clockText(toNanos(Math.floor(millisOf(time) / SECOND) * SECOND), zone);
}

export function Panel({
  title,
  note,
  children,
}: {
  title: string;
  note?: string;
  children: ComponentChildren;
}): VNode {
  return (
    <section class="card panel" aria-label={title}>
      <h2>
        {title} <small>{note}</small>
      </h2>
      {children}
    </section>
  );
}

export function Bars({ items, text }: { items: Ranking; text: (value: number) => string }): VNode {
  const most = Math.max(1, ...items.map(({ value }) => value));
  return (
    <ul class="bars">
      {items.map(({ name, value }) => (
        <li style={{ "--share": `${(100 * value) / most}%` }}>
          <span title={name}>{name}</span> <b>{text(value)}</b>
        </li>
      ))}
      {!items.length && <p class="none">None yet.</p>}
    </ul>
  );
}

export function WriteRate({ data: { recent_writes: writes }, zone }: Props): VNode {
  const [zoom, setZoom] = useState<Range>();
  const [hover, setHover] = useState<bigint>();
  const { range, axes } = useMemo(() => {
    const end = millisOf(writes.end);
    const steps = Map.groupBy(writes.each_second, (_, index) =>
      Math.floor((end / SECOND - writes.each_second.length + index) / RATE_STEP_SECONDS),
    );
    const whole = [...steps].filter(([step]) => (step + 1) * RATE_STEP_SECONDS * SECOND <= end);
    const times = whole.map(([step]) => (step + 1) * RATE_STEP_SECONDS * SECOND);
    const values = whole.map(([, counts]) => counts.reduce((a, b) => a + b) / counts.length);
    const range = zoom ?? {
      from: Math.max(end - RATE_SPAN, Math.min(times[0] ?? end, end - MINUTE)),
      to: end,
    };
    const line = { name: "Written", colour: penColour(0), unit: "/s", times, values, isStepped: false };
    const axes = axesOf([line], range, false).map((axis) => ({
      ...axis,
      bounds: [0, Math.max(1, axis.bounds[1] * 1.1)] as [number, number],
    }));
    return { range, axes };
  }, [writes, zoom]);
  return (
    <Panel title="Write rate" note="samples and objects a second">
      <div class="chart">
        <Timeline
          range={range}
          zone={zone}
          {...gutters([axes])}
          hover={hover}
          onHover={setHover}
          onRange={(next) => setZoom(next.to > range.to ? undefined : next)}
        >
          {(scale) => <Plot axes={axes} scale={scale} />}
        </Timeline>
      </div>
    </Panel>
  );
}

export function diskUse(data: Figures): Ranking {
  const kinds = { Segments: "segment", "Packs of objects": "pack", Log: "log", Catalog: "catalog" };
  return Object.entries(kinds).map(([name, kind]) => ({ name, value: total(data, `annal_${kind}_bytes`) }));
}

export function Latency({ data }: Props): VNode {
  const rows = Object.entries(TIMINGS).flatMap(([name, title]) =>
    (data.figures[name] ?? [])
      .filter(({ count, labels }) => count && !/^\/(web\/|$)/.test(labels.route ?? ""))
      .map(({ labels, count = 0, p50, p90, p99, max }) => [
        labels.route ?? title,
        countText(count),
        ...[p50, p90, p99, max].map((seconds) => secondsText(seconds ?? 0)),
      ]),
  );
  return (
    <Panel title="Latency" note="since the start">
      <Table label="Latency" head={["Work or route", "Count", "p50", "p90", "p99", "Max"]} rows={rows} />
    </Panel>
  );
}

export function Refusals({ data, zone }: Props): VNode {
  const refused = data.figures.annal_refused_total ?? [];
  return (
    <Panel title="Refusals" note="since the start">
      {!refused.length && !data.failures.length && (
        <p class="none">No sample was refused, and no request failed.</p>
      )}
      <ul class="reasons">
        {refused.map(({ labels, value = 0 }) => (
          <li>
            <span class="tag bad">{countText(value)}</span> {value === 1 ? "sample" : "samples"}:{" "}
            <b>{words(labels.reason ?? "")}</b>
          </li>
        ))}
        {data.failures.map(({ reason, count, last_time, last_message }) => (
          <li>
            <span class="tag uncertain">{countText(count)}</span> {count === 1 ? "request" : "requests"}:{" "}
            <b>{words(reason)}</b>
            <small>
              Last at {when(last_time, zone)}: {last_message}
            </small>
          </li>
        ))}
      </ul>
    </Panel>
  );
}

export function Damage({ scrub, zone }: { scrub: Scrub; zone: string }): VNode {
  const { damage, running, last_finished } = scrub;
  const note = running
    ? `checking: ${bytesText(scrub.checked_bytes)} of ${bytesText(scrub.total_bytes)}`
    : last_finished
      ? `all files last checked at ${when(last_finished, zone)}`
      : `the background check ${scrub.enabled ? "has not run yet" : "is off"}`;
  return (
    <Panel title="Damage" note={note}>
      {!damage.length && <p class="none">No damage has been found.</p>}
      <ul class="reasons">
        {damage.map(({ file, offset, cause, found, mended }) => (
          <li>
            <span class={`tag ${mended ? "uncertain" : "bad"}`}>{mended ? "mended" : "damaged"}</span>{" "}
            <b>{file}</b>
            <small>
              {offset === null ? "" : `At byte ${countText(offset)}, `}
              {cause}. {found && `Found at ${when(found, zone)}.`}
            </small>
          </li>
        ))}
      </ul>
      {damage.some(({ mended }) => !mended) && (
        <p class="notice bad">
          Stop the server and run <code>annal check --repair</code>, with <code>--backup</code> if you have
          one.
        </p>
      )}
    </Panel>
  );
}
