// Numbers, values and names as text.

import { isHistogram, isObject, isPoint, type Sample, type Scalar, type Series } from "./api/series";

export function scalarText(value: Scalar): string {
  return Object.is(value, -0) ? "-0" : String(value);
}

/** With every digit that is stored. */
export function valueText(sample: Sample): string {
  if (isObject(sample)) return `${sample.v.content_type}, ${bytesText(sample.v.size)}`;
  if (isHistogram(sample)) return `count ${scalarText(sample.v.count)}, sum ${scalarText(sample.v.sum)}`;
  return typeof sample.v === "object" ? "" : scalarText(sample.v);
}

/** To `digits` significant digits, or all before the point if they are few enough. */
export function numberText(value: number, digits = 5): string {
  const short = Number(value.toPrecision(digits));
  if (Math.abs(value) >= 1e11) return short.toExponential();
  return String(Math.abs(value) >= 10 ** digits ? Math.round(value) : short);
}

export function countText(count: number): string {
  return Math.round(count).toLocaleString("en");
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${countText(count)} ${count === 1 ? one : many}`;
}

function scaled(value: number, base: number, units: string[]): string {
  const power = Math.max(0, Math.min(Math.floor(Math.log(value) / Math.log(base)), units.length - 1));
  return `${numberText(value / base ** power, 3)} ${units[power] ?? ""}`;
}

export function bytesText(bytes: number): string {
  return scaled(bytes, 1000, ["B", "kB", "MB", "GB", "TB", "PB"]);
}

export function secondsText(seconds: number): string {
  return scaled(seconds * 1e6, 1000, ["µs", "ms", "s"]);
}

/** As a PromQL selector. */
export function labelsText({ __name__: name = "", ...labels }: Record<string, string>): string {
  const quoted = (label: string) => (/^[a-z_]\w*$/i.test(label) ? label : JSON.stringify(label));
  const pairs = Object.entries(labels).map(([label, value]) => `${quoted(label)}=${JSON.stringify(value)}`);
  if (!/^([a-z_:][\w:]*)?$/i.test(name)) return `{${[quoted(name), ...pairs].join(", ")}}`;
  return name + (pairs.length || !name ? `{${pairs.join(", ")}}` : "");
}

export function pathText(path: string): string {
  return path.replace(/^root\./, "");
}

export function seriesName(series: Series): string {
  return isPoint(series) ? pathText(series.path) : labelsText(series.labels);
}
