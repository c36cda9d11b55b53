import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { get, request } from "../api/http";
import { children } from "../api/series";
import { counted, secondsText } from "../format";
import { useLatest, useLoad } from "../hooks";
import { durationText, type Range, rangeOf, refreshMillis, SECOND } from "../time/range";
import { Blank, Choice, Failure, Table } from "../ui/controls";
import { TimeBar, ZoneChoice } from "../ui/timebar";
import type { View, ViewProps } from "../view";
import { type Answer, runPromql, runSql } from "./answers";
import type { Editor } from "./editor";
import { Graph } from "./graph";

const ROWS_AT_ONCE = 500;
const COMPLETED_PATHS = 1000;
/** What was last run in each language, for a switch back to it. */
const lastRun = { promql: "", sql: "" };

async function examples(language: View["language"], signal: AbortSignal): Promise<string[]> {
  if (language === "sql") {
    const branch = (await children("root", 1, signal)).nodes[0]?.path ?? "root";
    return [
      `SHOW TIMESERIES ${branch}.** LIMIT 100`,
      `SELECT LAST ** FROM ${branch} LIMIT 100`,
      `SELECT ** FROM ${branch} WHERE time > now() - 10m SLIMIT 5`,
    ];
  }
  const { data } = await get<{ data: string[] }>("api/v1/label/__name__/values", { limit: 2000 }, signal);
  const first = (form: RegExp, query: (name: string) => string) =>
    data
      .filter((name) => form.test(name))
      .slice(0, 1)
      .map(query);
  return [
    ...first(/^[a-z]\w*$/i, (name) => name),
    ...first(/^[a-z]\w*_total$/i, (name) => `sum(rate(${name}[5m]))`),
    ...first(/^[a-z]\w*_bucket$/i, (name) => `sum by (le) (rate(${name}[5m]))`),
    ...first(/^[a-z]\w*_duration_seconds$/i, (name) => `sum(rate(${name}[5m]))`),
  ];
}

/** The server's message, with a remedy for the commonest slips. */
function explained(error: string, { language, query }: View): string {
  const message = error.replace(/^invalid parameter "query": /, "");
  const [, branch, leaf] = /(?<!["\w.])(root(?:\.\w+)*)\.(\w+)/.exec(query) ?? [];
  if (language === "sql") return message;
  if (message.includes('"range vector"'))
    return `${message}. See its samples under Table, or give it to a function such as rate.`;
  return branch && leaf && message.includes("parse error")
    ? `${message}. PromQL names that point ${leaf}{path="${branch}"}.`
    : message;
}

function Examples({ view, change }: ViewProps): VNode {
  const { data, isStale } = useLoad([view.language], (signal) => examples(view.language, signal));
  return (
    <Blank title={`Ask in ${view.language === "sql" ? "tree SQL" : "PromQL"}`}>
      <p>Names complete as you type. Or start from one of these:</p>
      <div class="examples">
        {!isStale &&
          data?.map((query) => (
            <button type="button" onClick={() => change({ query })}>
              {query}
            </button>
          ))}
      </div>
    </Blank>
  );
}

function Rows({ answer, zone }: { answer: Answer; zone: string }): VNode {
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  const rows = Array.from({ length: Math.min(limit, answer.rowCount) }, (_, index) =>
    answer.row(index, zone),
  );
  return (
    <>
      <div class="card fill">
        <Table label="Result" head={answer.head} rows={rows} textColumns={answer.textColumns} />
      </div>
      {rows.length < answer.rowCount && (
        <div class="pager">
          {counted(rows.length, "row")} shown
          <button type="button" onClick={() => setLimit(2 * limit)}>
            Show more
          </button>
        </div>
      )}
    </>
  );
}

function useEditor(language: View["language"], onRun: () => void) {
  const [parent, run] = [useRef<HTMLDivElement>(null), useLatest(onRun)];
  const [editor, setEditor] = useState<Editor>();
  const { data: module, error } = useLoad([], () => import("./editor"));
  useEffect(() => {
    if (!module || !parent.current) return undefined;
    const controller = new AbortController();
    const childPaths = async (path: string) =>
      (await children(path, COMPLETED_PATHS, controller.signal)).nodes.map(({ path }) => path);
    const created = module.createEditor({
      parent: parent.current,
      language,
      request,
      childPaths,
      onRun: () => run.current(),
    });
    setEditor(created);
    return () => {
      controller.abort();
      created.destroy();
    };
  }, [module, language, parent, run]);
  return { parent, editor, error };
}

export function Query(props: ViewProps): VNode {
  const { view, change } = props;
  const { language, query, period } = view;
  const [isSql, display] = [
    language === "sql",
    view.show === "table" ? ("table" as const) : ("graph" as const),
  ];
  const [runs, setRuns] = useState(0);
  const [sqlZoom, setSqlZoom] = useState<{ of: Answer; range: Range }>();
  const run = () => {
    const text = editor?.text() ?? query;
    if (text === query) setRuns(runs + 1);
    else change({ query: text });
  };
  const { parent, editor, error: editorError } = useEditor(language, run);
  const { data, error, isStale } = useLoad(
    [language, query, runs, !isSql && [period, display]],
    async (signal) => {
      if (!query.trim()) return undefined;
      const start = performance.now();
      const answer = await (isSql
        ? runSql(query, signal)
        : runPromql(query, rangeOf(period), display, signal));
      return { answer, seconds: (performance.now() - start) / 1000 };
    },
    isSql ? undefined : refreshMillis(period, 5 * SECOND),
  );
  useEffect(() => editor?.setText(query), [editor, query]);
  useEffect(() => editor?.showError(isStale ? undefined : error), [editor, error, isStale]);

  const answer = data?.answer;
  const isHeatMap = Boolean(answer?.cells.length) && (view.show !== "lines" || !answer?.lines.length);
  const isTable = display === "table" || !(isHeatMap || answer?.lines.length);
  const hasBoth = Boolean(answer?.cells.length && answer.lines.length);
  const switchTo = (next: View["language"]) => {
    lastRun[language] = editor?.text() ?? query;
    change({ language: next, query: lastRun[next], show: next === "sql" ? "table" : "chart" });
  };
  return (
    <main>
      <div class="toolbar">
        <Choice
          label="Language"
          options={{ promql: "PromQL", sql: "Tree SQL" }}
          value={language}
          onChange={switchTo}
        />
        {isSql ? (
          <>
            <ZoneChoice {...props} />
            <small>
              for the answer. A date in the query is in the server’s zone, unless it has an offset.
            </small>
          </>
        ) : (
          <TimeBar {...props} />
        )}
        <span class="spacer" />
        <Choice<View["show"]>
          label="Display"
          options={{
            chart: hasBoth || isHeatMap ? "Heat map" : "Graph",
            ...(hasBoth && { lines: "Lines" }),
            table: "Table",
          }}
          value={display === "table" ? "table" : hasBoth && !isHeatMap ? "lines" : "chart"}
          onChange={(show) => change({ show })}
        />
      </div>
      <div class="ask">
        <div class="editor" ref={parent} />
        <button type="button" class="primary" onClick={run}>
          Run
        </button>
      </div>
      <Failure error={editorError ?? (error && explained(error, view))} />
      {answer?.notes.map((note) => (
        <p class="notice">{note}</p>
      ))}
      <div class="answer" aria-busy={isStale}>
        {!query.trim() && <Examples {...props} />}
        {data && answer && (
          <>
            <p class="summary" role="status">
              {isTable
                ? counted(answer.rowCount, "row")
                : isHeatMap
                  ? "Histograms"
                  : counted(answer.lines.length, "series", "series")}{" "}
              in {secondsText(data.seconds)}
              {answer.stepMillis && `, in steps of ${durationText(answer.stepMillis)}`}
            </p>
            {!answer.rowCount ? (
              <Blank title="Nothing matches">
                {!isSql && <p>Check the names, or try a longer time range.</p>}
              </Blank>
            ) : isTable ? (
              <Rows answer={answer} zone={view.zone} />
            ) : (
              <Graph
                {...props}
                answer={answer}
                isHeatMap={isHeatMap}
                range={
                  sqlZoom?.of === answer
                    ? sqlZoom.range
                    : isSql
                      ? answer.range
                      : rangeOf(period, answer.range.to)
                }
                onRange={(range, weight) =>
                  isSql ? setSqlZoom({ of: answer, range }) : change({ period: range }, weight)
                }
              />
            )}
          </>
        )}
      </div>
    </main>
  );
}
