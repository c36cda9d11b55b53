// Gives each unit its axis, and finds how much room the axes take.

import type { Range } from "../time/range";
import { INK } from "./colours";
import { corners, extremes, type Line } from "./trace";

const DIGIT_PIXELS = 6.8;
const MIN_GUTTER_PIXELS = 14;
const SUFFIXES = ["", "k", "M", "G", "T", "P", "E"];

export interface Axis {
  unit: string;
  colour: string;
  bounds: [number, number];
  side: "left" | "right";
  pixels: number;
  lines: { line: Line; corners: [number[], number[]] }[];
}

export function tickText(value: number, bounds: [number, number]): string {
  const largest = Math.max(...bounds.map(Math.abs));
  const power = largest < 1e5 ? 0 : Math.floor(Math.log10(largest) / 3);
  const digits = Math.min(Math.ceil(Math.log10(largest / (bounds[1] - bounds[0]))) + 3, 15);
  const suffix = SUFFIXES[power];
  const shown = Number((suffix ? value / 1000 ** power : value).toPrecision(digits));
  return `${shown}${(value && suffix) || ""}`;
}

function boundsOf(values: number[]): [number, number] {
  const [least, most] = extremes(values) ?? [0, 1];
  // Closer bounds would leave no floats between them for ticks, and wider ones no float for their distance.
  const margin = most - least > Math.abs(most) * 1e-12 ? (most - least) / 16 : Math.abs(most) / 10 || 1;
  const limited = (value: number) => Math.max(-1e300, Math.min(value, 1e300));
  const [low, high] = [limited(least - margin), limited(most + margin)];
  return high - low > 1e-30 ? [low, high] : [low - Math.abs(low) - 1, high + Math.abs(high) + 1];
}

export function axesOf(lines: Line[], range: Range, isStacked: boolean): Axis[] {
  const units = [...new Set(lines.map(({ unit }) => unit))];
  return units.map((unit, index) => {
    const own = lines
      .filter((line) => line.unit === unit)
      .map((line) => ({ line, corners: corners(line, range) }));
    const bounds = boundsOf(own.flatMap(({ corners }) => extremes(corners[1]) ?? []));
    const step = 10 ** Math.floor(Math.log10((bounds[1] - bounds[0]) / 10));
    const longest = Math.max(
      ...bounds.map((bound) => tickText((Math.round(bound / step / 10) * 10 + 1) * step, bounds).length),
    );
    return {
      unit,
      colour: own.length === 1 && units.length > 1 ? (own[0]?.line.colour ?? INK) : INK,
      bounds,
      side: isStacked || index % 2 === 0 ? "left" : "right",
      pixels: Math.ceil(Math.max(longest, Math.min(unit.length, 8), 4) * DIGIT_PIXELS) + 16,
      lines: own,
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
