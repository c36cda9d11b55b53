// Histograms over time: a row for each bucket, and a colour for its count.

import type { VNode } from "preact";
import { useCallback, useMemo, useState } from "preact/hooks";
import { numberText } from "../format";
import { Canvas, type Paint } from "./canvas";
import { heatColour, INK } from "./colours";
import type { Scale } from "./timeline";
import { extremes } from "./trace";

export const HEAT_GUTTERS = { left: 72, right: 14 };
const LABEL_PIXELS = 26;
const MARGIN_PIXELS = 8;

/** The observations in `(lower, upper]` during the step that ends at `millis`. */
export interface Cell {
  millis: number;
  lower: number;
  upper: number;
  count: number;
}

function boundText(bound: number): string {
  if (!Number.isFinite(bound)) return bound > 0 ? "+∞" : "-∞";
  return bound && (Math.abs(bound) < 1e-5 || Math.abs(bound) >= 1e7)
    ? bound.toExponential(1)
    : numberText(bound, 3);
}

/** Rows lie between all the bounds that occur, and a wide bucket is shared among those that it covers. */
function gridOf(cells: Cell[]) {
  const bounds = [...new Set(cells.flatMap(({ lower, upper }) => [lower, upper]))].sort((a, b) => a - b);
  const places = new Map(bounds.map((bound, index) => [bound, index]));
  const columns = new Map<number, Float64Array>();
  for (const { millis, lower, upper, count } of cells) {
    const column = columns.get(millis) ?? new Float64Array(bounds.length);
    const first = places.get(lower) ?? 0;
    const rows = Math.max((places.get(upper) ?? 0) - first, 1);
    for (let row = first; row < first + rows; row++) column[row] = (column[row] ?? 0) + count / rows;
    columns.set(millis, column);
  }
  const most = extremes([...columns.values()].flatMap((column) => extremes(column) ?? []))?.[1] ?? 0;
  return { bounds, columns, most, rows: Math.max(bounds.length - 1, 1) };
}

export function HeatMap({
  cells,
  stepMillis,
  scale,
}: {
  cells: Cell[];
  stepMillis: number;
  scale: Scale;
}): VNode {
  const { bounds, columns, most, rows } = useMemo(() => gridOf(cells), [cells]);
  const [reading, setReading] = useState("");
  const paint = useCallback<Paint>(
    (context, height) => {
      const rowPixels = (height - 2 * MARGIN_PIXELS) / rows;
      const y = (row: number) => Math.round(height - MARGIN_PIXELS - row * rowPixels);
      const x = (millis: number) =>
        scale.left + Math.round(Math.max(0, Math.min(scale.x(millis), scale.width)));
      const shades = Array.from({ length: 65 }, (_, shade) => heatColour(shade / 64));
      for (const [millis, column] of columns) {
        const left = x(millis - stepMillis);
        column.forEach((count, row) => {
          if (!(count > 0)) return;
          context.fillStyle = shades[Math.round((count / most) * 64)] ?? INK;
          context.fillRect(left, y(row + 1), x(millis) - left, y(row) - y(row + 1));
        });
      }
      context.fillStyle = INK;
      context.textAlign = "right";
      bounds.forEach((bound, row) => {
        if (row % Math.ceil(LABEL_PIXELS / rowPixels) === 0)
          context.fillText(boundText(bound), scale.left - 8, y(row));
      });
    },
    [bounds, columns, most, rows, stepMillis, scale],
  );
  const point = ({ offsetX, offsetY, currentTarget }: PointerEvent & { currentTarget: HTMLElement }) => {
    const row = Math.floor(
      rows * (1 - (offsetY - MARGIN_PIXELS) / (currentTarget.clientHeight - 2 * MARGIN_PIXELS)),
    );
    const x = offsetX - scale.left;
    const column = [...columns].find(([millis]) => scale.x(millis - stepMillis) <= x && x < scale.x(millis));
    const [lower, upper, count] = [bounds[row], bounds[row + 1], column?.[1][row]];
    const isCell = lower !== undefined && upper !== undefined && count !== undefined;
    setReading(isCell ? `${boundText(lower)} to ${boundText(upper)}: ${numberText(count)}` : "");
  };
  const ramp = [0, 0.25, 0.5, 0.75, 1].map(heatColour).join();
  return (
    <>
      <p class="heat-key">
        <b>{reading}</b> 0 <span style={{ background: `linear-gradient(to right, ${ramp})` }} />{" "}
        {numberText(most, 3)}
      </p>
      <div
        class="plot"
        role="img"
        aria-label="Heat map"
        onPointerMove={point}
        onPointerLeave={() => setReading("")}
      >
        <Canvas paint={paint} />
      </div>
    </>
  );
}
