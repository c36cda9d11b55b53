// What the views share: loading, measuring and keys.

import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Refusal } from "./api/http";

export interface Loaded<T> {
  /** The last answer, which stays until the next has come. */
  data?: T;
  error?: string;
  /** Whether `data` and `error` are still those of an earlier key. */
  isStale: boolean;
}

/** A read that is no longer wanted may run this long, so that a moving cursor gets answers on its way. */
const GRACE_MILLIS = 300;
/** A read that repeats waits this many times as long as it took, so that an open page cannot keep a server busy. */
const REST_FACTOR = 4;

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function useLatest<T>(value: T): { current: T } {
  const latest = useRef(value);
  latest.current = value;
  return latest;
}

/** Loads whenever the key changes, one request at a time, and again after each pause if there is one. */
export function useLoad<T>(
  keys: unknown[],
  load: (signal: AbortSignal) => Promise<T>,
  pauseMillis?: number,
): Loaded<T> {
  const key = JSON.stringify(keys, (_, value: unknown) =>
    typeof value === "bigint" ? String(value) : value,
  );
  const [state, setState] = useState<{ data?: T; error?: string; key?: string }>({});
  const [latest, queue] = [useLatest(load), useRef(Promise.resolve())];
  useLayoutEffect(() => {
    const controller = new AbortController();
    let [isWanted, timer] = [true, 0];
    const attempt = async () => {
      if (!isWanted) return;
      const start = performance.now();
      try {
        setState({ data: await latest.current(controller.signal), key });
      } catch (error) {
        if (controller.signal.aborted) return;
        setState((old) => ({ data: old.key === key ? old.data : undefined, error: messageOf(error), key }));
        if (error instanceof Refusal) return;
      }
      // A hidden tab gets no frames, and so asks for nothing.
      const rest = REST_FACTOR * (performance.now() - start);
      if (pauseMillis)
        timer = window.setTimeout(() => requestAnimationFrame(enqueue), Math.max(pauseMillis, rest));
    };
    const enqueue = () => void (queue.current = queue.current.then(attempt));
    enqueue();
    return () => {
      isWanted = false;
      clearTimeout(timer);
      setTimeout(() => controller.abort(), GRACE_MILLIS);
    };
  }, [key, pauseMillis, latest, queue]);
  return { data: state.data, error: state.error, isStale: state.key !== key };
}

export function useSize<T extends HTMLElement>(): [RefObject<T | null>, { width: number; height: number }] {
  const element = useRef<T>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const measured = element.current;
    if (!measured) return undefined;
    const measure = () => {
      const { clientWidth: width, clientHeight: height } = measured;
      setSize((old) => (old.width === width && old.height === height ? old : { width, height }));
    };
    const observer = new ResizeObserver(measure);
    observer.observe(measured);
    measure();
    return () => observer.disconnect();
  }, [element]);
  return [element, size];
}

/** Acts on single keys, except while the user is typing or a dialog is open. */
export function useKeys(actions: Record<string, () => void>): void {
  const latest = useLatest(actions);
  useEffect(() => {
    const listen = (event: KeyboardEvent) => {
      const isTyping =
        event.target instanceof Element && event.target.closest("input, select, dialog, .editor");
      // Many layouts need AltGr, which Windows reports as Ctrl and Alt, for brackets.
      const isCommand = event.metaKey || (event.ctrlKey && !event.altKey);
      const action = latest.current[event.key];
      if (!action || isTyping || isCommand || event.defaultPrevented) return;
      event.preventDefault();
      action();
    };
    addEventListener("keydown", listen);
    return () => removeEventListener("keydown", listen);
  }, [latest]);
}
