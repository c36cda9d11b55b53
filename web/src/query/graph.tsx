// An answer as lines with a legend, or as a heat map.

import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { HEAT_GUTTERS, HeatMap } from "../chart/heatmap";
import { axesOf, gutters } from "../chart/layout";
import { Plot, type Reading } from "../chart/plot";
import { Timeline } from "../chart/timeline";
import { extremes, indexAfter } from "../chart/trace";
import { numberText, scalarText } from "../format";
import { toMillis } from "../time/instant";
import type { Range } from "../time/range";
import { Swatch } from "../ui/controls";
import type { ViewProps } from "../view";
import type { Answer } from "./answers";

interface Props extends ViewProps {
  answer: Answer;
  range: Range;
  isHeatMap: boolean;
  onRange: (range: Range, weight?: "minor") => void;
}

export function Graph({ view, change, answer, range: { from, to }, isHeatMap, onRange }: Props): VNode {
  const [hover, setHover] = useState<bigint>();
  const [chosen, setChosen] = useState<string>();
  const alone = answer.lines.find(({ name }) => name === chosen);
  const axes = useMemo(
    () => axesOf(alone ? [alone] : answer.lines, { from, to }, false),
    [answer, alone, from, to],
  );
  const limits = useMemo(
    () => answer.lines.map(({ values }) => extremes(values)?.map((value) => numberText(value))),
    [answer],
  );
  const cursor = hover ?? view.at;
  const moment = cursor === undefined ? to : toMillis(cursor);
  const reading: Reading = ({ times, values }) => {
    const index = indexAfter(times, moment) - 1;
    const isOver = cursor !== undefined && moment >= (times[index] ?? NaN) + (answer.stepMillis ?? Infinity);
    return isOver ? undefined : [times[index] ?? NaN, values[index] ?? NaN];
  };
  return (
    <>
      <div class="card chart tall">
        <Timeline
          range={{ from, to }}
          zone={view.zone}
          {...(isHeatMap ? HEAT_GUTTERS : gutters([axes]))}
          at={view.at}
          hover={hover}
          onRange={onRange}
          onHover={setHover}
          onPin={(at) => change({ at }, "minor")}
        >
          {(scale) =>
            isHeatMap ? (
              <HeatMap cells={answer.cells} stepMillis={answer.stepMillis ?? 0} scale={scale} />
            ) : (
              <Plot axes={axes} scale={scale} reading={cursor === undefined ? undefined : reading} />
            )
          }
        </Timeline>
      </div>
      {!isHeatMap && (
        <div class="readings">
          <div class="card legend">
            <table aria-label="Legend">
              <thead>
                <tr>
                  <th>Series</th>
                  <th class="value number">Value</th>
                  <th class="limit number">Min</th>
                  <th class="limit number">Max</th>
                </tr>
              </thead>
              <tbody>
                {answer.lines.map((line, index) => {
                  const value = reading(line)?.[1] ?? NaN;
                  return (
                    <tr class={alone && alone !== line ? "off" : ""}>
                      <td>
                        <button
                          type="button"
                          class="row"
                          title={`${line.name}\nClick to show it alone`}
                          onClick={() => setChosen(alone === line ? undefined : line.name)}
                        >
                          <Swatch colour={line.colour} />
                          <span class="name">{line.name}</span>
                        </button>
                      </td>
                      <td class="value number">
                        {Number.isNaN(value) ? <small>no value</small> : <b>{scalarText(value)}</b>}
                      </td>
                      <td class="limit number">{limits[index]?.[0]}</td>
                      <td class="limit number">{limits[index]?.[1]}</td>
                    </tr>
                  );
                })}
              </tbody>
            </table>
          </div>
        </div>
      )}
    </>
  );
}
