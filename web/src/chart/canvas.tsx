import type { VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { useSize } from "../hooks";
import { FONT } from "./colours";

export type Paint = (context: CanvasRenderingContext2D, height: number) => void;

/** Fills its parent, and is painted in CSS pixels whenever `paint` or its size changes. */
export function Canvas({ paint }: { paint: Paint }): VNode {
  const [element, { width, height }] = useSize<HTMLCanvasElement>();
  useLayoutEffect(() => {
    const context = element.current?.getContext("2d");
    if (!context) return;
    context.canvas.width = width * devicePixelRatio;
    context.canvas.height = height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = FONT;
    context.textBaseline = "middle";
    paint(context, height);
  }, [paint, width, height, element]);
  return <canvas ref={element} class="canvas" />;
}
