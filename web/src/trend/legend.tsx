// Each series with its stored value at the cursor, and its extremes in the range.

import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { isHistogram, isNumber, type Sample } from "../api/series";
import { extremes, indexAfter, type Trace } from "../chart/trace";
import { labelsText, numberText, valueText } from "../format";
import { clockText, nanosOf } from "../time/instant";
import type { Range } from "../time/range";
import { IconButton, Quality, Swatch } from "../ui/controls";
import type { ViewProps } from "../view";
import type { Pen } from "./pens";

interface Props extends ViewProps {
  pens: Pen[];
  traces: (Trace & { pen: Pen })[];
  range: Range;
  cursor: bigint | undefined;
  valueOf: (path: string) => Sample | undefined;
}

export function Legend({ view, change, pens, traces, range, cursor, valueOf }: Props): VNode {
  const limits = useMemo(() => {
    const within = traces.map(({ pen, line }) => {
      const values = line?.values.slice(
        indexAfter(line.times, range.from - 0.0005),
        indexAfter(line.times, range.to - 0.0005),
      );
      return [pen.path, extremes(values ?? [])?.map((value) => numberText(value))] as const;
    });
    return new Map(within);
  }, [traces, range]);
  const without = (paths: string[], path: string) => paths.filter((other) => other !== path);
  return (
    <div class="card legend">
      <table aria-label="Legend">
        <thead>
          <tr>
            <th>
              Series {cursor !== undefined && <small>at {clockText(cursor, view.zone)}</small>}
              {cursor !== undefined && cursor === view.at && (
                <button type="button" class="tag" onClick={() => change({ at: undefined }, "minor")}>
                  Unpin
                </button>
              )}
            </th>
            <th class="value number">Value</th>
            <th class="time">Time</th>
            <th class="limit number">Min</th>
            <th class="limit number">Max</th>
            <th class="action">
              <IconButton
                icon="close"
                class="plain"
                label="Remove all"
                onClick={() => change({ paths: [], at: undefined })}
              />
            </th>
          </tr>
        </thead>
        <tbody>
          {pens.map(({ path, name, colour, isHidden, isUnknown, series }) => {
            const [sample, [least, most] = []] = [valueOf(path), limits.get(path)];
            const hidden = isHidden ? without(view.hidden, path) : [...view.hidden, path];
            return (
              <tr key={path} class={isHidden ? "off" : ""}>
                <td>
                  <button
                    type="button"
                    class="row"
                    aria-pressed={!isHidden}
                    title={`${path}\nClick to show or hide`}
                    onClick={() => change({ hidden }, "minor")}
                  >
                    <Swatch colour={isHidden ? "transparent" : colour} />
                    <span class="name">
                      {name} <small>{series?.description}</small>
                    </span>
                  </button>
                </td>
                <td class="value number" title={sample && `${valueText(sample)} ${sample.q}`}>
                  {sample ? (
                    <>
                      {series && isHistogram(sample) && (
                        <button
                          type="button"
                          class="tag"
                          onClick={() =>
                            change({
                              tab: "query",
                              language: "promql",
                              show: "chart",
                              query: `rate(${labelsText(series.labels)}[5m])`,
                            })
                          }
                        >
                          Heat map
                        </button>
                      )}
                      <Quality name={sample.q} /> <b>{valueText(sample)}</b>{" "}
                      <small>{isNumber(sample) && series?.unit}</small>
                    </>
                  ) : (
                    <small>{isUnknown ? "not found" : "no value"}</small>
                  )}
                </td>
                <td class="time">{sample && clockText(nanosOf(sample.t), view.zone)}</td>
                <td class="limit number">{least}</td>
                <td class="limit number">{most}</td>
                <td class="action">
                  <IconButton
                    icon="close"
                    class="plain"
                    label={`Remove ${name}`}
                    onClick={() => change({ paths: without(view.paths, path) })}
                  />
                </td>
              </tr>
            );
          })}
        </tbody>
      </table>
    </div>
  );
}
