// One time axis and one cursor for all that is stacked on it, with zooming by mouse, touch and keys.

import type { ComponentChildren, VNode } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { useSize } from "../hooks";
import { clockText, toMillis, toNanos } from "../time/instant";
import { type Range, rounded, shifted, span, tidied, zoomed } from "../time/range";
import { type Tick, timeTicks } from "../time/ticks";

/** Less than this is a click. */
const DRAG_PIXELS = 5;
/** How far to each side a cursor's label reaches, with a margin. */
const LABEL_PIXELS = 90;

export interface Scale {
  range: Range;
  ticks: Tick[];
  /** Pixels beside the range, and across it. */
  left: number;
  right: number;
  width: number;
  /** Pixels from the range's start. */
  x: (millis: number) => number;
  /** Called during a pointer's event, this draws the cursor to a sample near it. */
  snap: (nanos: bigint) => void;
}

interface Props {
  range: Range;
  zone: string;
  left: number;
  right: number;
  /** The pinned cursor. */
  at?: bigint;
  hover?: bigint;
  onRange: (range: Range, weight?: "minor") => void;
  onHover?: (nanos: bigint | undefined) => void;
  onPin?: (nanos: bigint | undefined) => void;
  children: (scale: Scale) => ComponentChildren;
}

export function Timeline({
  range: { from, to },
  zone,
  left,
  right,
  at,
  hover,
  onRange,
  onHover,
  onPin,
  children,
}: Props): VNode {
  const [element, size] = useSize<HTMLDivElement>();
  const [drag, setDrag] = useState<[number, number]>();
  const [snapped, anchor] = [useRef<bigint>(undefined), useRef<number>(undefined)];
  // A double click has pinned twice by the time it is known to be one.
  const earlierPins = useRef<(bigint | undefined)[]>([]);
  const width = Math.max(size.width - left - right, 1);
  const scale = useMemo(
    (): Scale => ({
      range: { from, to },
      ticks: timeTicks({ from, to }, width, zone),
      left,
      right,
      width,
      x: (millis) => ((millis - from) / (to - from)) * width,
      snap: (nanos) => (snapped.current = nanos),
    }),
    [from, to, zone, left, right, width, snapped],
  );
  const { range } = scale;
  const pixel = (event: MouseEvent) =>
    Math.max(0, Math.min(event.clientX - (element.current?.getBoundingClientRect().left ?? 0) - left, width));
  const time = (pixel: number) => from + (pixel / width) * span(range);
  const moment = (event: MouseEvent) => snapped.current ?? toNanos(rounded(time(pixel(event)), range));
  const endDrag = () => {
    anchor.current = undefined;
    setDrag(undefined);
  };

  const move = (event: PointerEvent) => {
    if (anchor.current !== undefined && Math.abs(pixel(event) - anchor.current) >= DRAG_PIXELS) {
      element.current?.setPointerCapture(event.pointerId);
      setDrag([anchor.current, pixel(event)]);
    }
    onHover?.(moment(event));
  };
  const release = (event: PointerEvent) => {
    const [start, end] = [anchor.current, pixel(event)];
    endDrag();
    if (start === undefined) return;
    if (Math.abs(end - start) < DRAG_PIXELS) {
      earlierPins.current = [at, earlierPins.current[0]];
      onPin?.(moment(event));
    } else if (event.shiftKey) onRange(shifted(range, (start - end) / width));
    else onRange(tidied({ from: time(Math.min(start, end)), to: time(Math.max(start, end)) }));
  };
  const press = (event: KeyboardEvent) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "Escape") {
      endDrag();
      onPin?.(undefined);
    } else if (direction && !event.altKey && !event.metaKey) {
      event.preventDefault();
      const next =
        (at === undefined ? time(width / 2) : toMillis(at)) +
        (direction * span(range)) / (event.shiftKey ? 10 : 200);
      onHover?.(undefined);
      onPin?.(toNanos(rounded(Math.max(from, Math.min(next, to)), range)));
    }
  };
  const wheel = (event: WheelEvent) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    onRange(
      zoomed(range, 2 ** (Math.max(-50, Math.min(event.deltaY, 50)) / 100), time(pixel(event))),
      "minor",
    );
  };
  const cursor = (nanos: bigint | undefined, kind: string) => {
    const x = nanos === undefined ? NaN : scale.x(toMillis(nanos));
    if (nanos === undefined || !(x >= 0 && x <= width)) return null;
    return (
      <div class={`cursor ${kind}`} style={{ left: `${left + x}px` }}>
        <time
          style={{
            translate: `${Math.max(-100, Math.min(0, -50 + Math.max(0, LABEL_PIXELS - x) - Math.max(0, LABEL_PIXELS - width + x)))}%`,
          }}
        >
          {clockText(nanos, zone)}
        </time>
      </div>
    );
  };
  const isUncovered = ({ millis }: Tick) =>
    [at, hover].every((nanos) => {
      const x = nanos === undefined ? NaN : scale.x(toMillis(nanos));
      return !(x >= 0 && x <= width && Math.abs(x - scale.x(millis)) < LABEL_PIXELS);
    });
  const forgetSnap = () => (snapped.current = undefined);

  return (
    <div
      ref={element}
      class="timeline"
      role="application"
      aria-label="Timeline. The arrow keys move the cursor."
      tabIndex={0}
      onPointerDown={(event) => (anchor.current = event.button === 0 ? pixel(event) : undefined)}
      onPointerMoveCapture={forgetSnap}
      onPointerUpCapture={forgetSnap}
      onPointerMove={move}
      onPointerUp={release}
      onPointerCancel={endDrag}
      onPointerLeave={() => onHover?.(undefined)}
      onDblClick={() => {
        onPin?.(earlierPins.current[1]);
        onRange(zoomed(range, 2));
      }}
      onKeyDown={press}
      onWheel={wheel}
    >
      {size.width > 0 && children(scale)}
      <div class="time-axis" aria-hidden="true">
        {scale.ticks.filter(isUncovered).map(({ millis, label, context }) => (
          <span style={{ left: `${left + scale.x(millis)}px` }}>
            {label}
            <small>{context}</small>
          </span>
        ))}
      </div>
      {cursor(at, "pinned")}
      {hover !== at && cursor(hover, "")}
      {drag && (
        <div
          class="selection"
          style={{ left: `${left + Math.min(...drag)}px`, width: `${Math.abs(drag[1] - drag[0])}px` }}
        />
      )}
    </div>
  );
}
