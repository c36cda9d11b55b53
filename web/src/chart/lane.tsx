// A strip under the lines, with a series' states as bands and its objects as marks.

import type { VNode } from "preact";
import { useCallback } from "preact/hooks";
import { nanosOf } from "../time/instant";
import { Swatch } from "../ui/controls";
import { Canvas, type Paint } from "./canvas";
import { BAD, IDLE, INK, stateColour, UNCERTAIN } from "./colours";
import type { Scale } from "./timeline";
import type { Stretch, Trace } from "./trace";

const SNAP_PIXELS = 8;
/** A state keeps its colour through zooms. */
const knownStates = new Map<string, Map<string, string>>();

function colourOf(series: string, state: string): string {
  const colours = knownStates.get(series) ?? new Map<string, string>();
  const colour = colours.get(state) ?? stateColour(colours.size);
  if (colours.size < 1000) knownStates.set(series, colours.set(state, colour));
  return colour;
}

interface Props {
  name: string;
  colour: string;
  trace: Trace;
  scale: Scale;
}

export function Lane({ name, colour, trace, scale }: Props): VNode {
  const paint = useCallback<Paint>(
    (context, height) => {
      const band = ({ from, to }: Stretch, fill: string, top = 0) => {
        const [left, right] = [Math.max(scale.x(from), 0), Math.min(scale.x(to), scale.width)];
        context.fillStyle = fill;
        if (right >= left) context.fillRect(left, top, Math.max(right - left, 1.5), height - top);
        return { left, room: right - left };
      };
      // The shortest come last, so that nothing covers them.
      for (const state of trace.states.toSorted((a, b) => b.to - b.from - (a.to - a.from))) {
        const { text } = state;
        const { left, room } = band(
          state,
          text === "false" ? IDLE : text === "true" ? colour : colourOf(name, text),
        );
        const label = text.length > 60 ? `${text.slice(0, 60)}…` : text;
        context.fillStyle = text === "false" ? INK : "#fff";
        if (room > 16 && context.measureText(label).width + 10 < room)
          context.fillText(label, left + 5, height / 2 + 0.5);
      }
      for (const flaw of trace.flaws) band(flaw, flaw.text === "Bad" ? BAD : UNCERTAIN, height - 3);
      context.fillStyle = colour;
      const isDense = trace.marks.length * 5 > scale.width;
      context.globalAlpha = isDense ? 0.45 : 1;
      for (const { millis } of trace.marks)
        context.fillRect(Math.round(scale.x(millis)) - 1, 3, isDense ? 1 : 2, height - 6);
    },
    [name, colour, trace, scale],
  );
  const point = (event: PointerEvent) => {
    const distance = (mark: { millis: number }) => Math.abs(scale.x(mark.millis) - event.offsetX);
    const [mark] = trace.marks
      .filter((mark) => distance(mark) <= SNAP_PIXELS)
      .sort((a, b) => distance(a) - distance(b));
    if (mark) scale.snap(nanosOf(mark.time));
  };
  const content = trace.states.length
    ? [...new Set(trace.states.map(({ text }) => text))].slice(0, 10).join(", ")
    : "marks";
  return (
    <div class="lane" style={{ marginLeft: `${scale.left}px`, width: `${scale.width}px` }}>
      <p>
        <Swatch colour={colour} /> {name}
      </p>
      <div role="img" aria-label={`${name}: ${content}`} onPointerMove={point} onPointerUp={point}>
        <Canvas paint={paint} />
      </div>
    </div>
  );
}
