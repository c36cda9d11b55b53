// Turns samples into what is drawn of them: a line, bands of states, and marks.

import { type Entry, isBad, isPoint, type Sample } from "../api/series";
import { millisOf } from "../time/instant";
import type { Range } from "../time/range";

/** A value that is not finite breaks the line. */
export interface Line {
  name: string;
  colour: string;
  unit: string;
  times: number[];
  values: number[];
  isStepped: boolean;
  /** How long the last value stays in force. */
  until?: number;
  /** The stored samples, if that is what the values are. */
  samples?: Sample[];
  /** Where the quality is not Good. */
  flaws?: Stretch[];
}

export interface Stretch extends Range {
  text: string;
}

export interface Trace {
  line?: Line;
  states: Stretch[];
  flaws: Stretch[];
  /** Objects and histograms. */
  marks: { millis: number; time: string }[];
}

function extend(stretches: Stretch[], from: number, to: number, text: string): void {
  const last = stretches.at(-1);
  if (last?.text === text && last.to === from) last.to = to;
  else stretches.push({ from, to, text });
}

export function trace(entry: Entry, pen: Pick<Line, "name" | "colour">, now: number): Trace {
  const { samples } = entry;
  const times = samples.map(({ t }) => millisOf(t));
  const until = Math.max((entry.hold ?? isPoint(entry)) ? now : -Infinity, times.at(-1) ?? -Infinity);
  const { states, flaws, marks }: Trace = { states: [], flaws: [], marks: [] };
  let hasFloats = false;
  const values = samples.map((sample, index) => {
    const { v, q, type } = sample;
    const from = times[index] ?? NaN;
    const to = times[index + 1] ?? until;
    if (!q.startsWith("Good")) extend(flaws, from, to, isBad(sample) ? "Bad" : "Uncertain");
    if (typeof v === "object" && v) marks.push({ millis: from, time: sample.t });
    else if (isBad(sample)) return NaN;
    else if (typeof v === "boolean" || (typeof v === "string" && type !== "float"))
      extend(states, from, to, String(v));
    else if (v !== null) {
      hasFloats ||= type !== "int" && type !== "uint";
      return Number(v);
    }
    return NaN;
  });
  const isLine = values.some(Number.isFinite) || (!states.length && !marks.length);
  const line = {
    ...pen,
    unit: entry.unit ?? "",
    times,
    values,
    isStepped: entry.stepped ?? !hasFloats,
    until,
    samples,
    flaws,
  };
  return { line: isLine ? line : undefined, states, flaws, marks };
}

/**
 * The corners of a line, with NaN where the pen lifts. They are cut to the range, because a canvas loses a
 * stroke that ends thirty years outside a view of one millisecond.
 */
export function corners(
  { times, values, isStepped, until, samples }: Line,
  range: Range,
): [number[], number[]] {
  const [xs, ys]: [number[], number[]] = [[], []];
  const add = (x: number, y: number) => {
    if (xs[xs.length - 1] === x && ys[ys.length - 1] === y) return;
    xs.push(x);
    ys.push(y);
  };
  for (let index = Math.max(indexAfter(times, range.from) - 1, 0); index < times.length; index++) {
    const time = times[index] ?? NaN;
    const value = values[index] ?? NaN;
    const next = values[index + 1] ?? NaN;
    // A stored value is in force until the next sample, even if that one is Bad.
    const end = Number.isFinite(next) || samples ? (times[index + 1] ?? until ?? time) : time;
    if (time > range.to) break;
    if (!Number.isFinite(value)) {
      add(time, NaN);
    } else if (end >= range.from) {
      const last = isStepped || !Number.isFinite(next) || end === time ? value : next;
      const slope = (last - value) / (end - time);
      add(Math.max(time, range.from), time < range.from ? value + slope * (range.from - time) : value);
      add(Math.min(end, range.to), end > range.to ? value + slope * (range.to - time) : last);
    }
  }
  return [xs, ys];
}

export function extremes(values: Iterable<number>): [number, number] | undefined {
  let [least, most] = [Infinity, -Infinity];
  for (const value of values) {
    if (!Number.isFinite(value)) continue;
    least = Math.min(least, value);
    most = Math.max(most, value);
  }
  return least <= most ? [least, most] : undefined;
}

/** The index of the first of the sorted times that is after `time`. */
export function indexAfter(times: number[], time: number): number {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((times[middle] ?? NaN) <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}
