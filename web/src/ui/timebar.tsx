// Chooses the period and the time zone.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { extent } from "../api/series";
import { messageOf, useKeys } from "../hooks";
import { clockText, inZone, LOCAL_ZONE, parseTime, toMillis, toNanos } from "../time/instant";
import {
  ALL_TIME,
  bounded,
  DAY,
  durationText,
  HOUR,
  MINUTE,
  parseDuration,
  type Period,
  type Range,
  rangeOf,
  shifted,
  span,
  tidied,
  YEAR,
  zoomed,
} from "../time/range";
import type { Change, ViewProps } from "../view";
import { Dialog, Failure, IconButton } from "./controls";
import { Icon } from "./icon";

const PRESETS = [
  5 * MINUTE,
  15 * MINUTE,
  HOUR,
  8 * HOUR,
  DAY,
  7 * DAY,
  30 * DAY,
  90 * DAY,
  YEAR,
  5 * YEAR,
  30 * YEAR,
];
const ZONES = Intl.supportedValuesOf("timeZone");
const QUICK = [HOUR, 8 * HOUR, DAY, 7 * DAY, 30 * DAY, YEAR];

function rangeText({ from, to }: Range, zone: string): string {
  const [start, end] = [clockText(toNanos(from), zone), clockText(toNanos(to), zone)];
  const text = `${start} – ${end.startsWith(start.slice(0, 10)) ? end.slice(11) : end}`;
  return from % MINUTE || to % MINUTE ? text : text.replace(/(:\d\d):00/g, "$1");
}

/** Sets the period to all that is stored of these series. */
export function ShowAll({ paths, change }: { paths: string[]; change: Change }): VNode {
  const [error, setError] = useState<string>();
  const show = async () => {
    const period = await extent(paths, new AbortController().signal);
    if (period) change({ period });
    else setError("These series have no samples at any time.");
  };
  return (
    <>
      <button type="button" onClick={() => void show().catch((error: unknown) => setError(messageOf(error)))}>
        All data
      </button>
      <Failure error={error} />
    </>
  );
}

function RangeForm({ view, change }: ViewProps): VNode {
  const { period, zone } = view;
  const spelled = (millis: number) => {
    const [nanos, text] = [toNanos(millis), clockText(toNanos(millis), zone)];
    // An hour that the clocks repeat needs its offset.
    return parseTime(text, zone) === nanos ? text : text + inZone(nanos, zone).offset;
  };
  const [from, setFrom] = useState(
    "last" in period ? `now-${durationText(period.last)}` : spelled(period.from),
  );
  const [to, setTo] = useState("last" in period ? "now" : spelled(period.to));
  const [error, setError] = useState<string>();
  const ago = (text: string) =>
    /^(now)?\s*-/.test(text) ? parseDuration(text.replace(/^.*?-\s*/, "")) : undefined;
  const read = (text: string): number => {
    const [last, nanos] = [text === "now" ? 0 : ago(text), parseTime(text, zone)];
    const millis = last === undefined ? nanos !== undefined && toMillis(nanos) : rangeOf({ last }).from;
    if (millis === false) throw new Error(`“${text}” is not a time like 2026-03-01 08:00, now or now-2h.`);
    if (millis < ALL_TIME.from || millis > ALL_TIME.to)
      throw new Error("Times are from the years 1678 to 2261.");
    return millis;
  };
  const apply = (event: Event) => {
    event.preventDefault();
    try {
      const [range, last] = [{ from: read(from.trim()), to: read(to.trim()) }, ago(from.trim())];
      if (span(range) <= 0) throw new Error("The end must be after the start.");
      change({ period: last && to.trim() === "now" ? { last } : bounded(range) });
    } catch (error) {
      setError(messageOf(error));
    }
  };
  return (
    <form class="stack" onSubmit={apply}>
      <div class="presets">
        {PRESETS.map((last) => (
          <button type="button" onClick={() => change({ period: { last } })}>
            Last {durationText(last)}
          </button>
        ))}
        {view.tab !== "query" && view.paths.length > 0 && <ShowAll paths={view.paths} change={change} />}
      </div>
      <label>
        From <input value={from} autofocus onInput={(event) => setFrom(event.currentTarget.value)} />
      </label>
      <label>
        To <input value={to} onInput={(event) => setTo(event.currentTarget.value)} />
      </label>
      <Failure error={error} />
      <button class="primary">Apply</button>
    </form>
  );
}

export function ZoneChoice({ view: { zone }, change }: ViewProps): VNode {
  const zones = new Set([LOCAL_ZONE, "UTC", zone, ...ZONES]);
  return (
    <select
      aria-label="Time zone"
      value={zone}
      onChange={(event) => change({ zone: event.currentTarget.value })}
    >
      {[...zones].map((name) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
}

export function TimeBar({ view, change }: ViewProps): VNode {
  const { period, zone } = view;
  const [isChoosing, setChoosing] = useState(false);
  const last = "last" in period ? period.last : undefined;
  const show = (period: Period) => change({ period });
  const zoom = (factor: number) => {
    const [range, pin] = [rangeOf(period), view.at === undefined ? NaN : toMillis(view.at)];
    if (pin >= range.from && pin <= range.to) show(zoomed(range, factor, pin));
    else show(last ? { last: Math.ceil(last * factor) } : zoomed(range, factor));
  };
  const keys = {
    "[": () => show(shifted(rangeOf(period), -0.5)),
    "]": () => show(shifted(rangeOf(period), 0.5)),
    "-": () => zoom(2),
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    r: () => setChoosing(true),
    l: () =>
      change({ period: last ? tidied(rangeOf(period)) : { last: span(rangeOf(period)) }, at: undefined }),
  };
  useKeys(keys);
  return (
    <>
      <div class="group range">
        <IconButton icon="back" label="Earlier" onClick={keys["["]} />
        <button type="button" class="period" title="Choose the time range" onClick={keys.r}>
          <Icon name="clock" />
          <span>
            {"last" in period ? `Last ${durationText(period.last, 2, " ")}` : rangeText(period, zone)}
          </span>
        </button>
        <IconButton icon="chevron" label="Later" onClick={keys["]"]} />
        <IconButton icon="zoomOut" label="Zoom out" onClick={keys["-"]} />
      </div>
      <div class="group quick">
        {QUICK.map((millis) => (
          <button
            type="button"
            aria-pressed={last === millis}
            onClick={() => change({ period: { last: millis }, at: undefined })}
          >
            {durationText(millis)}
          </button>
        ))}
      </div>
      <button type="button" class="live" aria-pressed={last !== undefined} onClick={keys.l}>
        Live
      </button>
      <ZoneChoice view={view} change={change} />
      {isChoosing && (
        <Dialog title="Time range" onClose={() => setChoosing(false)}>
          <RangeForm
            view={view}
            change={(to) => {
              setChoosing(false);
              change(to);
            }}
          />
        </Dialog>
      )}
    </>
  );
}
