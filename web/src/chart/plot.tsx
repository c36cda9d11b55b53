// Lines on their axes, drawn by uPlot. Each line has its own times, so that none is resampled.

import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import uPlot from "uplot";
import { scalarText, valueText } from "../format";
import { useSize } from "../hooks";
import { nanosOf, toNanos } from "../time/instant";
import { span } from "../time/range";
import { Swatch } from "../ui/controls";
import { BAD, FONT, GRID, UNCERTAIN } from "./colours";
import { type Axis, gutters, MAX_TICKS, shareOf, type Stroke, valueTicks } from "./layout";
import type { Scale } from "./timeline";
import { indexAfter, type Line } from "./trace";

const TOP_PIXELS = 24;
const BOTTOM_PIXELS = 6;
const TICK_PIXELS = 48;
const FLAW_ROWS = 4;
const SNAP_PIXELS = 14;
/** Samples that lie this far apart on average get a dot each. */
const DOT_SPACING_PIXELS = 14;

function pathsOf(
  { line, corners: [xs, ys] }: Stroke,
  bounds: Axis["bounds"],
  scale: Scale,
): uPlot.Series.PathBuilder {
  return (plot) => {
    const [stroke, fill] = [new Path2D(), new Path2D()];
    const [left, top] = [
      (time: number) => plot.valToPos(time, "x", true),
      (value: number) => plot.valToPos(shareOf(value, bounds), "y", true),
    ];
    const dot = (time: number, value: number) => {
      const [x, y] = [left(time), top(value)];
      fill.moveTo(x, y);
      fill.arc(x, y, 2.5 * uPlot.pxRatio, 0, 2 * Math.PI);
    };
    xs.forEach((x, index) => {
      const y = ys[index] ?? NaN;
      if (Number.isNaN(y)) return;
      if (!Number.isNaN(ys[index - 1] ?? NaN)) stroke.lineTo(left(x), top(y));
      else if (!Number.isNaN(ys[index + 1] ?? NaN)) stroke.moveTo(left(x), top(y));
      else dot(x, y);
    });
    const [first, end] = [indexAfter(line.times, scale.range.from), indexAfter(line.times, scale.range.to)];
    if (line.samples && (end - first) * DOT_SPACING_PIXELS < scale.width) {
      for (let index = first; index < end; index++) dot(line.times[index] ?? NaN, line.values[index] ?? NaN);
    }
    return { stroke, fill };
  };
}

/** A strip along the bottom shows even a fault that is too short to leave a visible gap. */
function drawFlaws({ ctx, bbox }: uPlot, lines: Line[], scale: Scale): void {
  const x = (millis: number) => Math.max(0, Math.min(scale.x(millis), scale.width)) * uPlot.pxRatio;
  const height = 3 * uPlot.pxRatio;
  [ctx.textAlign, ctx.textBaseline] = ["center", "bottom"];
  lines
    .filter(({ flaws }) => flaws?.length)
    .forEach(({ flaws = [], name, colour }, row) => {
      const top = bbox.top + bbox.height - height - (row % FLAW_ROWS) * 6 * height;
      for (const { from, to, text } of flaws) {
        if (to < scale.range.from || from > scale.range.to) continue;
        const [left, width] = [bbox.left + x(from), Math.max(x(to) - x(from), height)];
        ctx.fillStyle = text === "Bad" ? BAD : UNCERTAIN;
        ctx.fillRect(left, top, width, height);
        const labels = [`${name}: ${text}`, `${name.replace(/.*\./, "")}: ${text}`, text];
        const label = width > 5 * height && labels.find((label) => ctx.measureText(label).width < width);
        ctx.fillStyle = colour;
        if (label) ctx.fillText(label, left + width / 2, top - height);
      }
    });
}

function draw(axes: Axis[], scale: Scale, height: number, parent: HTMLElement): uPlot {
  const strokes = axes.flatMap(({ strokes, bounds }) => strokes.map((stroke) => ({ ...stroke, bounds })));
  const [own, grid] = [gutters([axes]), { stroke: GRID, width: 1 }];
  const padding = (side: Axis["side"]) =>
    scale[side] - own[side] * Number(axes.some((axis) => axis.side === side));
  const valueAxis = ({ bounds, side, pixels, colour }: Axis, index: number): uPlot.Axis => {
    const ticks = valueTicks(bounds, Math.min(Math.max(height / TICK_PIXELS, 5), MAX_TICKS));
    return {
      scale: "y",
      side: side === "left" ? 3 : 1,
      size: pixels,
      gap: 8,
      font: FONT,
      stroke: colour,
      ticks: { show: false },
      grid: { ...grid, show: index === 0 },
      splits: () => ticks.map(({ value }) => shareOf(value, bounds)),
      values: () => ticks.map(({ label }) => label),
    };
  };
  const series = (stroke: (typeof strokes)[number]): uPlot.Series => ({
    facets: ["x", "y"].map((scale) => ({ scale, auto: false })),
    stroke: stroke.line.colour,
    fill: stroke.line.colour,
    dash: stroke.isHeld ? [5 * uPlot.pxRatio, 4 * uPlot.pxRatio] : [],
    // Without a graphics card, a dense line of more than one pixel takes many times as long to draw.
    width: stroke.corners[0].length > scale.width / 2 ? 1 : 1.5,
    paths: pathsOf(stroke, stroke.bounds, scale),
  });
  const options: uPlot.Options = {
    mode: 2,
    width: scale.left + scale.width + scale.right,
    height,
    padding: [TOP_PIXELS, padding("right"), BOTTOM_PIXELS, padding("left")],
    cursor: { show: false },
    legend: { show: false },
    // Values reach uPlot as shares of their axis, because its own ticks cover only a part of the floats.
    scales: {
      x: { time: false, range: () => [scale.range.from, scale.range.to] },
      y: { range: () => [0, 1] },
    },
    axes: [
      {
        scale: "x",
        size: 0,
        ticks: { show: false },
        grid,
        splits: () => scale.ticks.map(({ millis }) => millis),
        values: () => [],
      },
      ...axes.map(valueAxis),
    ],
    series: [{}, ...strokes.map(series)],
    hooks: { draw: [(plot) => drawFlaws(plot, axes.flatMap(linesOf), scale)] },
  };
  const data = [null, ...strokes.map(({ corners }) => corners)];
  return new uPlot(options, data as unknown as uPlot.AlignedData, parent);
}

function linesOf({ strokes }: Axis): Line[] {
  return strokes.filter(({ isHeld }) => !isHeld).map(({ line }) => line);
}

function yOf(value: number, bounds: Axis["bounds"], height: number): number {
  return TOP_PIXELS + (1 - shareOf(value, bounds)) * (height - TOP_PIXELS - BOTTOM_PIXELS);
}

/** The time and value that a legend shows for a line. */
export type Reading = (line: Line) => [millis: number, value: number] | undefined;

function dots(axes: Axis[], scale: Scale, height: number, reading: Reading): VNode[] {
  return axes.flatMap((axis) =>
    linesOf(axis).flatMap((line) => {
      const [millis = NaN, value = NaN] = reading(line) ?? [];
      const [x, top] = [scale.x(millis), yOf(value, axis.bounds, height)];
      const style = { left: `${scale.left + x}px`, top: `${top}px`, color: line.colour };
      return x >= 0 && x <= scale.width && top >= 0 && top <= height ? (
        <span class="dot" style={style} />
      ) : (
        []
      );
    }),
  );
}

interface Nearest {
  line: Line;
  index: number;
  x: number;
  y: number;
}

function nearest(
  axes: Axis[],
  scale: Scale,
  height: number,
  pointerX: number,
  pointerY: number,
): Nearest | undefined {
  const time = (x: number) =>
    scale.range.from + (Math.max(0, Math.min(x, scale.width)) / scale.width) * span(scale.range);
  let [best, least]: [Nearest | undefined, number] = [undefined, Infinity];
  for (const axis of axes) {
    for (const line of linesOf(axis)) {
      const end = indexAfter(line.times, time(pointerX + SNAP_PIXELS));
      for (let index = indexAfter(line.times, time(pointerX - SNAP_PIXELS)); index < end; index++) {
        const [x, y] = [
          scale.x(line.times[index] ?? NaN),
          yOf(line.values[index] ?? NaN, axis.bounds, height),
        ];
        const distance = Math.hypot(x - pointerX, y - pointerY);
        if (distance < least) [best, least] = [{ line, index, x, y }, distance];
      }
    }
  }
  return least <= 3 * SNAP_PIXELS ? best : undefined;
}

function Tip({ line, index, x, y, scale }: Nearest & { scale: Scale }): VNode {
  const sample = line.samples?.[index];
  return (
    <div
      class={`tip ${x > scale.width / 2 ? "before" : ""}`}
      style={{ left: `${scale.left + x}px`, top: `${y}px` }}
    >
      <p>
        <Swatch colour={line.colour} />
        <span>{line.name}</span>
        <b>
          {sample ? valueText(sample) : scalarText(line.values[index] ?? NaN)} {line.unit}
        </b>
      </p>
    </div>
  );
}

export function Plot({ axes, scale, reading }: { axes: Axis[]; scale: Scale; reading?: Reading }): VNode {
  const [element, { height }] = useSize<HTMLDivElement>();
  const [tip, setTip] = useState<Nearest & { scale: Scale }>();
  useLayoutEffect(() => {
    const parent = element.current;
    if (!parent || !height || !axes.length) return undefined;
    let plot: uPlot | undefined;
    // Waiting for the frame lets a zoom's request leave first.
    const frame = requestAnimationFrame(() => (plot = draw(axes, scale, height, parent)));
    return () => {
      cancelAnimationFrame(frame);
      plot?.destroy();
    };
  }, [axes, scale, height, element]);

  // One pixel of a month is most of an hour, so only snapping lets the cursor land on a spike.
  const point = (event: PointerEvent) => {
    const box = element.current?.getBoundingClientRect();
    const found =
      box && nearest(axes, scale, height, event.clientX - box.left - scale.left, event.clientY - box.top);
    setTip(found && { ...found, scale });
    if (!found) return;
    const sample = found.line.samples?.[found.index];
    scale.snap(sample ? nanosOf(sample.t) : toNanos(found.line.times[found.index] ?? NaN));
  };
  const taken = { left: 0, right: 0 };
  return (
    <div class="plot" onPointerMove={point} onPointerUp={point} onPointerLeave={() => setTip(undefined)}>
      <div class="canvas" ref={element} />
      {axes.map(({ unit, side, pixels, colour }) => {
        taken[side] += pixels;
        const style = { [side]: `${scale[side] - taken[side]}px`, width: `${pixels}px`, color: colour };
        return (
          <span class={`unit ${side}`} style={style} title={unit}>
            {unit}
          </span>
        );
      })}
      {reading && dots(axes, scale, height, reading)}
      {tip?.scale === scale && <Tip {...tip} />}
    </div>
  );
}
