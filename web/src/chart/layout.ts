// Gives each unit its axis, and finds how much room the axes take.

import type { Range } from "../time/range";
import { INK } from "./colours";
import { corners, extremes, type Line } from "./trace";

export const MAX_TICKS = 12;
const DIGIT_PIXELS = 6.8;
const MIN_GUTTER_PIXELS = 14;
const SUFFIXES = ["", "k", "M", "G", "T"];
/** Where flat lines on different axes lie, so that none hides another. */
const FLAT_SHIFTS = [0, 0.3, -0.3, 0.6, -0.6, 0.15, -0.15];

type Bounds = [number, number];

export interface Stroke {
  line: Line;
  corners: [number[], number[]];
  /** It is the last value, which no later sample has confirmed. */
  isHeld: boolean;
}

export interface Axis {
  unit: string;
  colour: string;
  bounds: Bounds;
  side: "left" | "right";
  pixels: number;
  strokes: Stroke[];
}

/** From 0 at the bottom to 1 at the top. Halving keeps the widest floats from overflowing. */
export function shareOf(value: number, [low, high]: Bounds): number {
  return (value / 2 - low / 2) / (high / 2 - low / 2);
}

/** Up to `most` round values, with their labels. */
export function valueTicks([low, high]: Bounds, most: number): { value: number; label: string }[] {
  const least = high / most - low / most;
  const exponent = Math.floor(Math.log10(least));
  const step =
    [1, 2, 5].map((digit) => digit * 10 ** exponent).find((step) => step >= least) ?? 10 ** (exponent + 1);
  const magnitude = Math.floor(Math.log10(Math.max(-low, high)));
  const digits = Math.min(Math.max(magnitude - exponent + 1, 1), 15);
  const power = magnitude < 5 || digits > 5 ? 0 : Math.floor(magnitude / 3);
  const label = (value: number) => {
    if (!value) return "0";
    if (magnitude >= 3 * SUFFIXES.length) return Number(value.toPrecision(digits)).toExponential();
    return `${Number((value / 1000 ** power).toPrecision(digits))}${SUFFIXES[power] ?? ""}`;
  };
  const values = Array.from(
    { length: Math.ceil(most) + 1 },
    (_, index) => (Math.ceil(low / step) + index) * step,
  );
  return values.filter((value) => value <= high).map((value) => ({ value, label: label(value) }));
}

function boundsOf(values: number[], flatShift: number): Bounds {
  const [least, most] = extremes(values) ?? [0, 1];
  // Closer bounds would leave no floats between them for ticks.
  const isFlat = most - least <= Math.max(Math.abs(most) * 1e-12, 1e-300);
  const margin = !isFlat ? most / 16 - least / 16 : Math.abs(most) > 1e-290 ? Math.abs(most) / 10 : 1;
  const shift = isFlat ? flatShift * margin : 0;
  return [
    Math.max(least - margin + shift, -Number.MAX_VALUE),
    Math.min(most + margin + shift, Number.MAX_VALUE),
  ];
}

function strokesOf(line: Line, range: Range): Stroke[] {
  const held = corners({ ...line, times: line.times.slice(-1), values: line.values.slice(-1) }, range);
  const stored = { line, corners: corners({ ...line, until: undefined }, range), isHeld: false };
  return held[0].length > 1 ? [stored, { line, corners: held, isHeld: true }] : [stored];
}

export function axesOf(lines: Line[], range: Range, isStacked: boolean): Axis[] {
  const units = [...new Set(lines.map(({ unit }) => unit))];
  return units.map((unit, index) => {
    const own = lines.filter((line) => line.unit === unit);
    const strokes = own.flatMap((line) => strokesOf(line, range));
    const bounds = boundsOf(
      strokes.flatMap(({ corners }) => extremes(corners[1]) ?? []),
      isStacked ? 0 : (FLAT_SHIFTS[index] ?? 0),
    );
    const longest = Math.max(...valueTicks(bounds, MAX_TICKS).map(({ label }) => label.length));
    return {
      unit,
      colour: own.length === 1 && units.length > 1 ? (own[0]?.colour ?? INK) : INK,
      bounds,
      side: isStacked || index % 2 === 0 ? "left" : "right",
      pixels: Math.ceil(Math.max(longest, Math.min(unit.length, 8) + 1, 4) * DIGIT_PIXELS) + 16,
      strokes,
    };
  });
}

export function gutters(panes: Axis[][]): { left: number; right: number } {
  const taken = (side: Axis["side"]) =>
    Math.max(
      MIN_GUTTER_PIXELS,
      ...panes.map((axes) => axes.reduce((sum, axis) => sum + (axis.side === side ? axis.pixels : 0), 0)),
    );
  return { left: taken("left"), right: taken("right") };
}
