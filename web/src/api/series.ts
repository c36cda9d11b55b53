// Series, their samples, and the routes that find and read them.

import { millisOf } from "../time/instant";
import { type Range, tidied } from "../time/range";
import { get, type Parameters } from "./http";

export const HISTORY = "api/v1/history";

export interface Series {
  path: string;
  labels: Record<string, string>;
  unit?: string;
  description?: string;
  stepped?: boolean;
  hold?: boolean;
}

export type Scalar = number | bigint | boolean | string;

export interface StoredObject {
  size: number;
  content_type: string;
  attrs: Record<string, Scalar>;
  url: string;
}

interface Histogram {
  count: Scalar;
  sum: Scalar;
}

export interface Sample {
  t: string;
  v: Scalar | StoredObject | Histogram | null;
  q: string;
  /** Given where `v` does not tell, as for a float that is `"NaN"`. */
  type?: string;
}

export type ObjectSample = Sample & { v: StoredObject };

export interface Entry extends Series {
  samples: Sample[];
  next?: string;
}

export interface TreeNode extends Partial<Series> {
  path: string;
  name: string;
  has_children: boolean;
  is_series: boolean;
}

export function isObject(sample: Sample): sample is ObjectSample {
  return typeof sample.v === "object" && sample.v !== null && "url" in sample.v;
}

export function isHistogram(sample: Sample): sample is Sample & { v: Histogram } {
  return typeof sample.v === "object" && sample.v !== null && "count" in sample.v;
}

export function isNumber({ v, type }: Sample): boolean {
  return typeof v === "number" || typeof v === "bigint" || type === "float";
}

export function isBad(sample: Sample): boolean {
  return sample.q.startsWith("Bad");
}

export function isPoint({ path }: Series): boolean {
  return !/^root\.sg\d+\./.test(path);
}

export async function history(
  parameters: Parameters & { path: string[] },
  signal: AbortSignal,
): Promise<Entry[]> {
  return parameters.path.length ? (await get<{ series: Entry[] }>(HISTORY, parameters, signal)).series : [];
}

export function search(
  parameters: Parameters,
  signal: AbortSignal,
): Promise<{ total: number; series: Series[] }> {
  return get("api/v1/search", parameters, signal);
}

export function children(
  path: string,
  limit: number,
  signal: AbortSignal,
): Promise<{ nodes: TreeNode[]; next?: string }> {
  return get("api/v1/tree", { path, limit }, signal);
}

/** From the first sample of any of these series to the last, with a margin. */
export async function extent(path: string[], signal: AbortSignal): Promise<Range | undefined> {
  const ends = ["forward", "backward"].map((direction) => history({ path, direction, limit: 1 }, signal));
  const times = (await Promise.all(ends))
    .flat()
    .flatMap(({ samples }) => samples.map(({ t }) => millisOf(t)));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const margin = (last - first) / 50 || 60_000;
  return times.length ? tidied({ from: first - margin, to: last + margin }) : undefined;
}
