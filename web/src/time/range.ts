// The stretch of time that a view shows.

import { serverNow } from "../api/http";
import { rfc3339, toNanos } from "./instant";

/** In milliseconds. `to` is not included. */
export interface Range {
  from: number;
  to: number;
}

/** A fixed range, or so many milliseconds up to now. */
export type Period = Range | { last: number };

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const YEAR = 365 * DAY;

const UNITS = { y: YEAR, d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };
const MIN_SPAN = 1;
/** What the store can hold. */
export const ALL_TIME: Range = { from: Date.UTC(1678, 0), to: Date.UTC(2262, 0) };

export function span({ from, to }: Range): number {
  return to - from;
}

/** The nearest range that can be shown. */
export function bounded(range: Range): Range {
  const length = Math.min(Math.max(span(range), MIN_SPAN), span(ALL_TIME));
  const from = Math.min(Math.max(range.from, ALL_TIME.from), ALL_TIME.to - length);
  return { from, to: from + length };
}

/** Without the digits that no pixel can show, so that URLs and tables have round times. */
export function rounded(millis: number, within: Range): number {
  const unit = [MINUTE, SECOND, 1].find((unit) => unit <= span(within) / 2000) ?? 0.001;
  return Math.round(millis / unit) * unit;
}

export function tidied(range: Range): Range {
  return bounded({ from: rounded(range.from, range), to: rounded(range.to, range) });
}

export function rangeOf(period: Period, now = serverNow()): Range {
  return "last" in period ? { from: Math.max(now - period.last, ALL_TIME.from), to: now } : period;
}

export function zoomed(range: Range, factor: number, centre = range.from + span(range) / 2): Range {
  const allowed = Math.max(factor, MIN_SPAN / span(range));
  return tidied({
    from: centre - (centre - range.from) * allowed,
    to: centre + (range.to - centre) * allowed,
  });
}

export function shifted(range: Range, share: number): Range {
  return tidied({ from: range.from + span(range) * share, to: range.to + span(range) * share });
}

/** How long a view that follows live waits between reads: about the time of a pixel. */
export function refreshMillis(period: Period, least = SECOND): number | undefined {
  return "last" in period ? Math.max(least, Math.min(period.last / 4000, 10 * SECOND)) : undefined;
}

export function startAndEnd({ from, to }: Range): { start: string; end: string } {
  return { start: rfc3339(toNanos(from)), end: rfc3339(toNanos(to)) };
}

/** Like `1h30m`, in at most `parts` units. */
export function durationText(millis: number, parts = Infinity, separator = ""): string {
  let rest = Math.round(millis);
  const counts = Object.entries(UNITS).map(([name, unit]) => {
    const count = Math.floor(rest / unit);
    rest -= count * unit;
    return count ? `${count}${name}` : "";
  });
  const first = counts.findIndex(Boolean);
  return (
    counts
      .slice(first, first + parts)
      .filter(Boolean)
      .join(separator) || "0ms"
  );
}

export function parseDuration(text: string): number | undefined {
  const units: Record<string, number> = { ...UNITS, w: 7 * DAY };
  let millis = 0;
  const rest = text.replace(/(\d+)\s*([a-z]+)\s*/g, (_, count: string, unit: string) => {
    millis += Number(count) * (units[unit] ?? NaN);
    return "";
  });
  return !rest && millis > 0 ? Math.min(millis, span(ALL_TIME)) : undefined;
}
