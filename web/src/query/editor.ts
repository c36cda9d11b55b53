// The editor of queries. It is most of the page's code, so it is loaded on demand and imports nothing of ours.

import {
  acceptCompletion,
  autocompletion,
  closeBrackets,
  closeBracketsKeymap,
  type CompletionSource,
  insertBracket,
  moveCompletionSelection,
  type Completion,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, insertNewline } from "@codemirror/commands";
import { keywordCompletionSource, SQLDialect } from "@codemirror/lang-sql";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import type { Extension, Text } from "@codemirror/state";
import { EditorView, keymap, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { PromQLExtension } from "@prometheus-io/codemirror-promql";

export interface EditorOptions {
  parent: HTMLElement;
  language: "promql" | "sql";
  request: (route: string, init?: RequestInit) => Promise<Response>;
  /** The paths just under one. */
  childPaths: (path: string) => Promise<string[]>;
  onRun: () => void;
}

export interface Editor {
  text: () => string;
  setText: (text: string) => void;
  /** Underlines the place that the server's message names, if it names one. */
  showError: (message: string | undefined) => void;
  destroy: () => void;
}

const TREE_SQL = SQLDialect.define({
  keywords:
    "select last as from where group by level having order time desc asc fill previous linear slimit soffset " +
    "limit offset align device devices show count timeseries child paths nodes databases version with " +
    "database tags contains and or not between in is null like regexp cast true false",
  builtin: "now sum avg min_value max_value extreme first_value last_value min_time max_time stddev variance",
  types: "boolean int32 int64 float double text",
  identifierQuotes: "`",
  doubleQuotedStrings: true,
});

const COLOURS = HighlightStyle.define([
  {
    tag: [tags.keyword, tags.modifier, tags.operatorKeyword, tags.logicOperator],
    color: "var(--code-keyword)",
  },
  { tag: [tags.function(tags.variableName), tags.standard(tags.name)], color: "var(--accent)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: [tags.number, tags.labelName], color: "var(--warning)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

const THEME = EditorView.theme({
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "13px/1.6 var(--mono)", maxHeight: "40vh" },
  ".cm-content": { padding: "8px 4px", caretColor: "var(--text)" },
  ".cm-placeholder": { color: "var(--muted)" },
  ".cm-tooltip": {
    background: "var(--surface)",
    border: "1px solid var(--border)",
    borderRadius: "6px",
    boxShadow: "var(--shadow)",
  },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "var(--mono)", maxHeight: "18em" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "3px 10px" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--accent-soft)", color: "var(--text)" },
  ".cm-completionMatchedText": { textDecoration: "none", color: "var(--accent)" },
  ".cm-completionDetail": { color: "var(--muted)", fontStyle: "normal" },
  ".cm-lintRange-error": {
    backgroundImage: "none",
    backgroundColor: "var(--bad-soft)",
    textDecoration: "underline wavy var(--bad)",
  },
});

function sql({ childPaths }: EditorOptions): Extension {
  const paths: CompletionSource = async (context) => {
    const typed = context.matchBefore(/root(\.([^\s.,()`]+|`[^`]*`))*\.[^\s.,()]*/);
    if (!typed) return null;
    const branch = /^root(\.([^.`]+|`[^`]*`))*(?=\.)/.exec(typed.text)?.[0] ?? "root";
    const options = (await childPaths(branch).catch(() => [])).map((path) => ({
      label: path.slice(branch.length + 1),
    }));
    return { from: typed.from + branch.length + 1, options, validFor: /^[^\s.,()]*$/ };
  };
  const keywords = keywordCompletionSource(TREE_SQL, true);
  return [
    TREE_SQL.extension,
    [paths, keywords].map((autocomplete) => TREE_SQL.language.data.of({ autocomplete })),
  ];
}

function promql({ request }: EditorOptions): Extension {
  const fetchFn = (route: RequestInfo, init?: RequestInit) => request(route as string, init);
  // The server judges a query, since its dialect is the one that counts.
  return new PromQLExtension()
    .activateLinter(false)
    .setComplete({ remote: { apiPrefix: "api/v1", fetchFn } })
    .asExtension();
}

/** PromQL counts a column in bytes, and SQL in characters. */
function placeOf(message: string, text: Text): number | undefined {
  const [inBytes, inCharacters] = [
    /(\d+):(\d+): parse error/.exec(message),
    /^line (\d+), column (\d+)/.exec(message),
  ];
  const [, row = 0, column = 0] = (inCharacters ?? inBytes ?? []).map(Number);
  if (row < 1 || row > text.lines) return undefined;
  const line = text.line(row);
  const before = inCharacters
    ? Array.from(line.text)
        .slice(0, column - 1)
        .join("")
    : new TextDecoder().decode(new TextEncoder().encode(line.text).slice(0, column - 1));
  return Math.min(line.from + before.length, line.to);
}

/** Left to itself, Chromium would carry the selection's colour over as an inline style, which the policy forbids. */
function typeOver({ inputType, data }: InputEvent, view: EditorView): boolean {
  const { state } = view;
  if (inputType !== "insertText" || !data || state.selection.main.empty) return false;
  view.dispatch(
    insertBracket(state, data) ?? state.update(state.replaceSelection(data), { userEvent: "input.type" }),
  );
  return true;
}

function ownNamesFirst(a: Completion, b: Completion): number {
  const isMetric = ({ type }: Completion) => Number(type === "constant");
  return isMetric(b) - isMetric(a) || a.label.localeCompare(b.label);
}

export function createEditor(options: EditorOptions): Editor {
  const isSql = options.language === "sql";
  const run = () => {
    options.onRun();
    return true;
  };
  // In a shadow root, CodeMirror adopts its styles, which needs no inline style in the security policy.
  const root = options.parent.shadowRoot ?? options.parent.attachShadow({ mode: "open" });
  const view = new EditorView({
    root,
    parent: root,
    extensions: [
      isSql ? sql(options) : promql(options),
      [
        history(),
        closeBrackets(),
        bracketMatching(),
        autocompletion({
          icons: false,
          selectOnOpen: false,
          interactionDelay: 0,
          compareCompletions: ownNamesFirst,
        }),
      ],
      [syntaxHighlighting(COLOURS), THEME, EditorView.lineWrapping],
      placeholder(`${isSql ? "Tree SQL" : "PromQL"}. Enter runs it, and Shift+Enter starts a new line.`),
      EditorView.contentAttributes.of({ "aria-label": "Query" }),
      EditorView.domEventHandlers({ beforeinput: typeOver }),
      keymap.of([
        { key: "Enter", run, shift: insertNewline },
        { key: "Mod-Enter", run },
        {
          key: "Tab",
          run: (view) =>
            acceptCompletion(view) || (moveCompletionSelection(true)(view) && acceptCompletion(view)),
        },
        ...closeBracketsKeymap,
        ...defaultKeymap,
        ...historyKeymap,
      ]),
    ],
  });
  const text = () => view.state.doc.toString();
  return {
    text,
    setText(insert) {
      if (insert !== text()) view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert } });
    },
    showError(message = "") {
      const { state } = view;
      const place = placeOf(message, state.doc);
      // An error at the very end marks the last character, since there is nothing else to underline.
      const starts = place === undefined ? [] : [Math.max(0, Math.min(place, state.doc.length - 1))];
      const marks = starts.map((from) => {
        const to = Math.min(Math.max(state.wordAt(from)?.to ?? 0, from + 1), state.doc.length);
        return { from, to, message, severity: "error" as const };
      });
      view.dispatch(setDiagnostics(state, marks));
    },
    destroy: () => view.destroy(),
  };
}
