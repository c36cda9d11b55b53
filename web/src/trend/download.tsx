// Saves the range as CSV, which the server writes.

import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { encoded } from "../api/http";
import { HISTORY } from "../api/series";
import { bytesText, counted } from "../format";
import { messageOf } from "../hooks";
import { rangeOf, startAndEnd } from "../time/range";
import { Dialog, Failure } from "../ui/controls";
import { save } from "../ui/save";
import type { View } from "../view";

const READS = {
  "Stored samples": {},
  "Interpolated values": { mode: "interpolated" },
  "Time-weighted means": { mode: "aggregate", fn: "TimeAverage2" },
  Minima: { mode: "aggregate", fn: "Minimum" },
  Maxima: { mode: "aggregate", fn: "Maximum" },
};

export function Download({
  view,
  paths,
  onClose,
}: {
  view: View;
  paths: string[];
  onClose: () => void;
}): VNode {
  const [read, setRead] = useState<keyof typeof READS>("Stored samples");
  const [step, setStep] = useState("1m");
  const [{ bytes, error }, setProgress] = useState<{ bytes?: number; error?: string }>({});
  const [controller] = useState(() => new AbortController());
  useEffect(() => () => controller.abort(), [controller]);
  const hasStep = "mode" in READS[read];
  const download = (event: Event) => {
    event.preventDefault();
    const range = startAndEnd(rangeOf(view.period));
    const asked = {
      path: paths,
      ...range,
      format: "csv",
      tz: view.zone,
      ...READS[read],
      ...(hasStep ? { step, layout: "wide" } : { layout: "long" }),
    };
    const name = `annal-${range.start.slice(0, 19).replace(/[-:]/g, "")}Z.csv`;
    setProgress({ bytes: 0 });
    save(`${HISTORY}?${encoded(asked).toString()}`, name, controller.signal, (bytes) =>
      setProgress({ bytes }),
    ).then(onClose, (error: unknown) => setProgress({ error: messageOf(error) }));
  };
  return (
    <Dialog title={`Download ${counted(paths.length, "series", "series")} as CSV`} onClose={onClose}>
      <form class="stack" onSubmit={download}>
        <label>
          Values
          <select
            value={read}
            autofocus
            onChange={(event) => setRead(event.currentTarget.value as typeof read)}
          >
            {Object.keys(READS).map((name) => (
              <option>{name}</option>
            ))}
          </select>
        </label>
        {hasStep && (
          <label>
            Step <input value={step} onInput={(event) => setStep(event.currentTarget.value)} />
          </label>
        )}
        <small>
          {hasStep ? "A column for each series" : "A row for each sample, with its quality"}, and times in{" "}
          {view.zone}.
        </small>
        <Failure error={error} />
        <button class="primary" disabled={bytes !== undefined}>
          {bytes === undefined ? "Download" : `${bytesText(bytes)} so far`}
        </button>
      </form>
    </Dialog>
  );
}
