// Lines on their axes, drawn by uPlot. Each line has its own times, so that none is resampled.

import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import uPlot from "uplot";
import { scalarText, valueText } from "../format";
import { useSize } from "../hooks";
import { nanosOf, toMillis, toNanos } from "../time/instant";
import { span } from "../time/range";
import { Swatch } from "../ui/controls";
import { BAD, FONT, GRID, UNCERTAIN } from "./colours";
import { type Axis, gutters, tickText } from "./layout";
import type { Scale } from "./timeline";
import { indexAfter, type Line } from "./trace";

const TOP_PIXELS = 24;
const BOTTOM_PIXELS = 6;
const SNAP_PIXELS = 14;
/** Samples that lie this far apart on average get a dot each. */
const DOT_SPACING_PIXELS = 14;

function pathsOf(
  { line, corners: [xs, ys] }: Axis["lines"][number],
  axis: string,
  scale: Scale,
): uPlot.Series.PathBuilder {
  return (plot) => {
    const [stroke, fill] = [new Path2D(), new Path2D()];
    const [left, top] = [
      (time: number) => plot.valToPos(time, "x", true),
      (value: number) => plot.valToPos(value, axis, true),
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
  [ctx.textAlign, ctx.textBaseline] = ["center", "bottom"];
  for (const { from, to, text } of lines.flatMap(({ flaws }) => flaws ?? [])) {
    if (to < scale.range.from || from > scale.range.to) continue;
    const [left, width, height] = [
      bbox.left + x(from),
      Math.max(x(to) - x(from), 2 * uPlot.pxRatio),
      3 * uPlot.pxRatio,
    ];
    ctx.fillStyle = text === "Bad" ? BAD : UNCERTAIN;
    const top = bbox.top + bbox.height - height;
    ctx.fillRect(left, top, width, height);
    if (ctx.measureText(text).width < width) ctx.fillText(text, left + width / 2, top - height);
  }
}

function draw(axes: Axis[], scale: Scale, height: number, parent: HTMLElement): uPlot {
  const drawn = axes.flatMap((axis, index) => axis.lines.map((entry) => ({ ...entry, axis: `y${index}` })));
  const [own, grid] = [gutters([axes]), { stroke: GRID, width: 1 }];
  const padding = (side: Axis["side"]) =>
    scale[side] - (axes.some((axis) => axis.side === side) ? own[side] : 0);
  const options: uPlot.Options = {
    mode: 2,
    width: scale.left + scale.width + scale.right,
    height,
    padding: [TOP_PIXELS, padding("right"), BOTTOM_PIXELS, padding("left")],
    cursor: { show: false },
    legend: { show: false },
    scales: {
      x: { time: false, range: () => [scale.range.from, scale.range.to] },
      ...Object.fromEntries(axes.map(({ bounds }, index) => [`y${index}`, { range: () => bounds }])),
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
      ...axes.map((axis, index): uPlot.Axis => ({
        scale: `y${index}`,
        side: axis.side === "left" ? 3 : 1,
        size: axis.pixels,
        space: Math.min(height / 7, 44),
        gap: 8,
        font: FONT,
        stroke: axis.colour,
        ticks: { show: false },
        grid: { ...grid, show: index === 0 },
        values: (_, ticks) => ticks.map((tick) => tickText(tick, axis.bounds)),
      })),
    ],
    series: [
      {},
      ...drawn.map((entry): uPlot.Series => ({
        facets: [
          { scale: "x", auto: false },
          { scale: entry.axis, auto: false },
        ],
        stroke: entry.line.colour,
        fill: entry.line.colour,
        // Without a graphics card, a dense line of more than one pixel takes many times as long to draw.
        width: entry.corners[0].length > scale.width ? 1 : 1.5,
        paths: pathsOf(entry, entry.axis, scale),
      })),
    ],
    hooks: {
      draw: [
        (plot) =>
          drawFlaws(
            plot,
            drawn.map(({ line }) => line),
            scale,
          ),
      ],
    },
  };
  return new uPlot(
    options,
    [null, ...drawn.map(({ corners }) => corners)] as unknown as uPlot.AlignedData,
    parent,
  );
}

function yOf(value: number, [low, high]: Axis["bounds"], height: number): number {
  return TOP_PIXELS + ((high - value) / (high - low)) * (height - TOP_PIXELS - BOTTOM_PIXELS);
}

/** Where each line crosses the cursor. */
function dots(axes: Axis[], scale: Scale, height: number, cursor: number): VNode[] {
  return axes.flatMap(({ lines, bounds }) =>
    lines.flatMap(({ line, corners: [xs, ys] }) => {
      const next = indexAfter(xs, cursor);
      const [x0 = NaN, x1 = NaN, y0 = NaN, y1 = NaN] = [xs[next - 1], xs[next], ys[next - 1], ys[next]];
      const top = yOf(x0 === cursor ? y0 : y0 + ((y1 - y0) * (cursor - x0)) / (x1 - x0), bounds, height);
      const style = { left: `${scale.left + scale.x(cursor)}px`, top: `${top}px`, color: line.colour };
      return Number.isFinite(top) ? <span class="dot" style={style} /> : [];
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
  for (const { lines, bounds } of axes) {
    for (const { line } of lines) {
      const end = indexAfter(line.times, time(pointerX + SNAP_PIXELS));
      for (let index = indexAfter(line.times, time(pointerX - SNAP_PIXELS)); index < end; index++) {
        const [x, y] = [scale.x(line.times[index] ?? NaN), yOf(line.values[index] ?? NaN, bounds, height)];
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

export function Plot({ axes, scale, cursor }: { axes: Axis[]; scale: Scale; cursor?: bigint }): VNode {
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
      {cursor !== undefined && dots(axes, scale, height, toMillis(cursor))}
      {tip?.scale === scale && <Tip {...tip} />}
    </div>
  );
}
