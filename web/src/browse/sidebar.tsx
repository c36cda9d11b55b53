// Finds series by browsing the tree or by searching. A click adds one to the view or takes it out.

import type { ComponentChildren, VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { children, search, type Series } from "../api/series";
import { penColour } from "../chart/colours";
import { counted, countText, seriesName } from "../format";
import { useKeys, useLoad } from "../hooks";
import { Failure, Swatch } from "../ui/controls";
import { Icon } from "../ui/icon";
import { MAX_PATHS, type ViewProps } from "../view";

const PAGE = 200;
const BY_NAME = new Intl.Collator("en", { numeric: true });
const REFRESH_MILLIS = 30_000;

function SeriesRow({
  view,
  change,
  series,
  children,
}: ViewProps & { series: Partial<Series> & { path: string }; children: ComponentChildren }): VNode {
  const { path, unit, description } = series;
  const index = view.paths.indexOf(path);
  const isFull = index < 0 && view.paths.length >= MAX_PATHS;
  return (
    <button
      type="button"
      class="row"
      aria-pressed={index >= 0}
      disabled={isFull}
      title={
        isFull ? `A view has at most ${MAX_PATHS} series` : [path, description].filter(Boolean).join("\n")
      }
      onClick={() => change({ paths: index < 0 ? [...view.paths, path] : view.paths.toSpliced(index, 1) })}
    >
      <Swatch colour={index < 0 ? "transparent" : penColour(index)} />
      <span class="name">{children}</span>
      <small>{unit}</small>
    </button>
  );
}

interface FolderProps extends ViewProps {
  name: string;
  /** The branches whose children it lists. */
  branches: string[];
  isAlone: boolean;
}

function Folder({ name, isAlone, ...props }: FolderProps): VNode {
  const hasChosen = props.view.paths.some((path) =>
    props.branches.some((branch) => path.startsWith(`${branch}.`)),
  );
  const [isOpen, setOpen] = useState(isAlone || hasChosen);
  return (
    <>
      <button type="button" class="row" aria-expanded={isOpen} title={name} onClick={() => setOpen(!isOpen)}>
        <Icon name="chevron" />
        <span class="name">{name}</span>
      </button>
      {isOpen && <Children {...props} />}
    </>
  );
}

/** Metrics are spread over `root.sgN` by a hash that nobody knows by heart, so those branches are shown as one. */
function Children({ branches, view, change }: ViewProps & { branches: string[] }): VNode {
  const [limit, setLimit] = useState(PAGE);
  const pause = branches[0] === "root" ? REFRESH_MILLIS : undefined;
  const { data = [], error } = useLoad(
    [branches, limit],
    (signal) => Promise.all(branches.map((path) => children(path, limit, signal))),
    pause,
  );
  const all = data.flatMap(({ nodes }) => nodes);
  const groups = all.map(({ path }) => path).filter((path) => /^root\.sg\d+$/.test(path));
  const nodes = all
    .filter(({ path }) => !groups.includes(path))
    .sort((a, b) => BY_NAME.compare(a.name, b.name));
  const props = { view, change, isAlone: nodes.length + Math.sign(groups.length) === 1 };
  return (
    <ul>
      <Failure error={error} />
      {nodes.map((node) => (
        <li key={node.path}>
          {node.is_series && (
            <SeriesRow view={view} change={change} series={node}>
              {node.name}
            </SeriesRow>
          )}
          {node.has_children && <Folder {...props} name={node.name} branches={[node.path]} />}
        </li>
      ))}
      {groups.length > 0 && (
        <li>
          <Folder {...props} name="Metrics" branches={groups} />
        </li>
      )}
      {data.some(({ next }) => next) && (
        <li>
          <button type="button" class="row more" onClick={() => setLimit(2 * limit)}>
            Show more
          </button>
        </li>
      )}
    </ul>
  );
}

function Results({ words, ...props }: ViewProps & { words: string }): VNode {
  const { data, error, isStale } = useLoad([words], (signal) =>
    search({ q: words, limit: PAGE / 2 }, signal),
  );
  return (
    <ul aria-busy={isStale} aria-label="Matches" class="results">
      <Failure error={error} />
      {data && (
        <li class="count" role="status">
          {counted(data.total, "match", "matches")}
          {data.total > data.series.length &&
            `, of which these are the best ${countText(data.series.length)}`}
        </li>
      )}
      {data?.series.map((series) => (
        <li key={series.path}>
          <SeriesRow {...props} series={series}>
            {seriesName(series)
              .split(/(?<=[.{])/)
              .map((part) => [part, <wbr />])}
            {series.description && <small>{series.description}</small>}
          </SeriesRow>
        </li>
      ))}
    </ul>
  );
}

/** Up and down go from row to row, and right and left open and close a branch. */
function walk(event: KeyboardEvent & { currentTarget: HTMLElement }): void {
  const stops = [...event.currentTarget.querySelectorAll<HTMLElement>("input, .row:enabled")].filter(
    (stop) => stop.offsetParent,
  );
  const place = stops.findIndex((stop) => stop === event.target);
  const [here, next] = [stops[place], stops[place + 1]];
  const isOpen = here?.getAttribute("aria-expanded");
  const parent = here?.closest("ul")?.previousElementSibling as HTMLElement | null | undefined;
  const actions: Record<string, (() => void) | false> = {
    ArrowDown: () => next?.focus(),
    ArrowUp: () => stops[place - 1]?.focus(),
    ArrowRight: place > 0 && (() => (isOpen === "false" ? here?.click() : next?.focus())),
    ArrowLeft: place > 0 && (() => (isOpen === "true" ? here?.click() : parent?.focus())),
    Enter: place === 0 && (() => !next?.closest("[aria-busy=true]") && next?.click()),
  };
  const action = actions[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

export function Sidebar(props: ViewProps): VNode {
  const [words, setWords] = useState("");
  const [isOpen, setOpen] = useState(props.view.paths.length === 0);
  const input = useRef<HTMLInputElement>(null);
  useKeys({ "/": () => input.current?.select() });
  return (
    <aside class={isOpen ? "open" : ""} aria-label="Series" onKeyDown={walk}>
      <div class="search">
        <label>
          <Icon name="search" />
          <input
            ref={input}
            type="search"
            aria-label="Search series"
            placeholder="Search series"
            spellcheck={false}
            value={words}
            onFocus={() => setOpen(true)}
            onInput={(event) => setWords(event.currentTarget.value)}
          />
        </label>
        <button type="button" class="narrow-only" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Icon name="tree" /> {isOpen ? "Hide" : "Browse"}
        </button>
      </div>
      <div class="tree">
        {words.trim() && <Results {...props} words={words} />}
        <div hidden={Boolean(words.trim())}>
          <Children {...props} branches={["root"]} />
        </div>
      </div>
    </aside>
  );
}
