import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useKeys } from "../hooks";
import { Blank, Choice, Failure } from "../ui/controls";
import { Icon } from "../ui/icon";
import { TimeBar } from "../ui/timebar";
import type { ViewProps } from "../view";
import { TrendChart } from "./chart";
import { Download } from "./download";
import { usePens } from "./pens";
import { SampleTable } from "./table";

export function Trend(props: ViewProps): VNode {
  const { view, change } = props;
  const { pens, known, error, note } = usePens(props);
  const [isDownloading, setDownloading] = useState(false);
  useKeys({ t: () => change({ show: view.show === "table" ? "chart" : "table" }) });
  const shown = pens.filter((pen) => pen.series && !pen.isHidden);
  return (
    <main>
      <div class="toolbar">
        <TimeBar {...props} />
        <span class="spacer" />
        <Choice
          label="Display"
          options={{ chart: "Chart", stacked: "Stacked", table: "Table" }}
          value={view.show}
          onChange={(show) => change({ show })}
        />
        <button type="button" disabled={!shown.length} onClick={() => setDownloading(true)}>
          <Icon name="download" /> CSV
        </button>
      </div>
      <Failure error={error} />
      {note && <p class="notice">{note}</p>}
      {!pens.length ? (
        <Blank title="Choose series to plot">
          <p>
            Click them in the tree, or press <kbd>/</kbd> to search. Numbers, states and camera frames share
            one timeline.
          </p>
          <p>Drag to zoom in, double-click to zoom out, and click to pin the cursor.</p>
        </Blank>
      ) : view.show === "table" ? (
        <SampleTable {...props} pens={shown} />
      ) : (
        <TrendChart {...props} pens={pens} paths={known} />
      )}
      {isDownloading && (
        <Download view={view} paths={shown.map(({ path }) => path)} onClose={() => setDownloading(false)} />
      )}
    </main>
  );
}
