// Runs PromQL or tree SQL, and gives the answer in one shape for graphs and tables.

import { encoded, post } from "../api/http";
import type { Scalar } from "../api/series";
import { penColour } from "../chart/colours";
import type { Cell } from "../chart/heatmap";
import { extremes, type Line } from "../chart/trace";
import { countText, labelsText, scalarText } from "../format";
import { clockText, toNanos } from "../time/instant";
import { bounded, DAY, HOUR, MINUTE, type Range, SECOND, span } from "../time/range";

const MAX_SERIES = { graph: 300, table: 10_000 };
const MAX_SQL_ROWS = 10_000;
/** IoTDB's code for a change that was sent as a query. */
const NOT_A_QUERY = 301;
const MAX_STEPS = 400;
const STEPS = [
  1,
  10,
  100,
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
];

export interface Answer {
  head: string[];
  rowCount: number;
  /** Made only for the rows that are shown. */
  row: (index: number, zone: string) => string[];
  textColumns: number;
  lines: Line[];
  cells: Cell[];
  range: Range;
  stepMillis?: number;
  notes: string[];
}

interface Histogram {
  count: string;
  sum: string;
  buckets?: [number, string, string, string][];
}

interface Result {
  metric: Record<string, string>;
  value?: [number, string];
  values?: [number, string][];
  histogram?: [number, Histogram];
  histograms?: [number, Histogram][];
}

interface PromReply {
  data:
    | { resultType: "vector" | "matrix"; result: Result[] }
    | { resultType: "scalar" | "string"; result: [number, string] };
  warnings?: string[];
  infos?: string[];
}

function float(text: string): number {
  return Number(text.replace(/^([+-]?)inf$/i, "$1Infinity"));
}

function plainLine(name: string, index: number, times: number[], values: number[]): Line {
  return { name, colour: penColour(index), unit: "", times, values, isStepped: false };
}

function lineOf({ metric, values = [] }: Result, index: number, stepMillis: number): Line {
  const line = plainLine(labelsText(metric), index, [], []);
  for (const [seconds, value] of values) {
    const [millis, expected] = [Math.round(seconds * 1000), (line.times.at(-1) ?? Infinity) + stepMillis];
    if (millis > expected) {
      line.times.push(expected);
      line.values.push(NaN);
    }
    line.times.push(millis);
    line.values.push(float(value));
  }
  return line;
}

function nativeCells(results: Result[]): Cell[] {
  return results.flatMap(({ histograms = [] }) =>
    histograms.flatMap(([seconds, { buckets = [] }]) =>
      buckets.map(([, lower, upper, count]) => ({
        millis: seconds * 1000,
        lower: float(lower),
        upper: float(upper),
        count: float(count),
      })),
    ),
  );
}

/** A classic histogram's series each count all that is up to their `le`. */
function classicCells(results: Result[]): Cell[] {
  const bound = ({ metric }: Result) => float(metric.le ?? "NaN");
  if (results.some((result) => Number.isNaN(bound(result)))) return [];
  const below = new Map<string, { upper: number; total: number }>();
  return results
    .toSorted((a, b) => bound(a) - bound(b))
    .flatMap((result) => {
      const [family, upper] = [labelsText({ ...result.metric, le: "" }), bound(result)];
      return (result.values ?? []).map(([seconds, value]) => {
        const [key, total] = [`${seconds} ${family}`, float(value)];
        const previous = below.get(key) ?? { upper: upper > 0 ? 0 : -Infinity, total: 0 };
        below.set(key, { upper, total });
        return { millis: seconds * 1000, lower: previous.upper, upper, count: total - previous.total };
      });
    });
}

export async function runPromql(
  query: string,
  range: Range,
  display: "graph" | "table",
  signal: AbortSignal,
): Promise<Answer> {
  const least = span(range) / MAX_STEPS;
  const stepMillis = STEPS.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;
  // Steps at round times keep a live graph from shimmering.
  const [start, end] = [Math.floor(range.from / stepMillis) * stepMillis, Math.floor(range.to)].map(
    (millis) => millis / 1000,
  );
  const [route, times] =
    display === "graph" ? ["query_range", { start, end, step: `${stepMillis}ms` }] : ["query", { time: end }];
  const reply = await post<PromReply>(
    `api/v1/${route}`,
    encoded({ query, limit: MAX_SERIES[display], ...times }),
    signal,
  );
  const { resultType, result } = reply.data;
  const results: Result[] =
    resultType === "vector" || resultType === "matrix"
      ? result
      : [{ metric: {}, value: result as [number, string] }];
  const samples = results.flatMap(({ metric, value, values = [], histogram, histograms = [] }) =>
    [value, histogram, ...values, ...histograms]
      .filter((it) => it !== undefined)
      .map((sample) => ({ metric, sample })),
  );
  const native = nativeCells(results);
  const truncation = `Only the first ${MAX_SERIES[display]} series are shown. Narrow the query, or aggregate.`;
  return {
    head: ["Series", "Time", "Value"],
    textColumns: 2,
    rowCount: samples.length,
    row(index, zone) {
      const { metric = {}, sample: [seconds, value] = [0, ""] } = samples[index] ?? {};
      const text = typeof value === "string" ? value : `count ${value.count}, sum ${value.sum}`;
      return [labelsText(metric), clockText(toNanos(seconds * 1000), zone), text];
    },
    lines: results.filter(({ values }) => values).map((result, index) => lineOf(result, index, stepMillis)),
    cells: native.length ? native : classicCells(results),
    range,
    stepMillis: display === "graph" ? stepMillis : undefined,
    notes: [...(reply.warnings ?? []), ...(reply.infos ?? [])].map((note) =>
      note.includes("truncated") ? truncation : note,
    ),
  };
}

interface SqlReply {
  code?: number;
  message?: string;
  expressions: string[] | null;
  column_names: string[] | null;
  data_types: string[] | null;
  timestamps: number[] | null;
  values: (Scalar | null)[][];
}

/** The route takes no statement that changes anything, so a link cannot either. */
export async function runSql(sql: string, signal: AbortSignal): Promise<Answer> {
  const ask = (sql: string) =>
    post<SqlReply>("rest/v2/query", JSON.stringify({ sql, row_limit: MAX_SQL_ROWS }), signal);
  let reply = await ask(sql);
  const notes = [];
  if (reply.message?.includes("row_limit")) {
    reply = await ask(sql.replace(/(\s+align\s+by\s+device)?[\s;]*$/i, `\nLIMIT ${MAX_SQL_ROWS}$1`));
    notes.push(
      `Only the first ${countText(MAX_SQL_ROWS)} rows are shown. Narrow them with WHERE time > now() - 1h, or GROUP BY.`,
    );
    if (reply.message)
      throw new Error(`This page shows ${countText(MAX_SQL_ROWS)} rows at most. Give a LIMIT of no more.`);
  }
  if (reply.code === NOT_A_QUERY)
    throw new Error("This page only reads. Make changes with the command annal sql.");
  if (reply.message) throw new Error(reply.message);
  const { timestamps, values, data_types: types } = reply;
  const [names, times] = [reply.expressions ?? reply.column_names ?? [], timestamps ?? []];
  const devices = names[0] === "Device" ? values[0] : undefined;
  const lines = new Map<string, Line>();
  const order = [...times.keys()].sort((a, b) => (times[a] ?? 0) - (times[b] ?? 0));
  names.forEach((column, index) => {
    if (!/^(INT|FLOAT|DOUBLE|BOOLEAN)/.test(types?.[index] ?? "")) return;
    for (const row of order) {
      const [name, value = null] = [
        devices ? `${String(devices[row])} ${column}` : column,
        values[index]?.[row],
      ];
      if (value === null || (!lines.has(name) && lines.size === MAX_SERIES.graph)) continue;
      const line = lines.get(name) ?? {
        ...plainLine(name, lines.size, [], []),
        isStepped: typeof value === "boolean",
      };
      line.times.push(times[row] ?? NaN);
      line.values.push(Number(value));
      lines.set(name, line);
    }
  });
  if (lines.size === MAX_SERIES.graph) notes.push(`A graph shows only the first ${MAX_SERIES.graph} series.`);
  const [first, last] = extremes(times) ?? [0, 0];
  const margin = (last - first) / 100 || SECOND;
  return {
    head: [...(timestamps ? ["Time"] : []), ...names],
    textColumns:
      reply.column_names || names[0] === "Timeseries"
        ? Infinity
        : Number(Boolean(timestamps)) + Number(Boolean(devices)),
    rowCount: values[0]?.length ?? 0,
    row: (index, zone) => [
      ...times.slice(index, index + 1).map((millis) => clockText(toNanos(millis), zone)),
      ...values.map((column) => scalarText(column[index] ?? "")),
    ],
    lines: [...lines.values()],
    cells: [],
    range: bounded({ from: first - margin, to: last + margin }),
    notes,
  };
}
