import type { VNode } from "preact";
import { get } from "../api/http";
import { bytesText, counted, countText, numberText } from "../format";
import { useLoad } from "../hooks";
import { durationText, SECOND } from "../time/range";
import { Failure } from "../ui/controls";
import type { ViewProps } from "../view";
import { type Cardinality, type Figures, type Scrub, total } from "./figures";
import { Bars, Damage, diskUse, Latency, Panel, Refusals, WriteRate } from "./panels";

const REFRESH_MILLIS = 2 * SECOND;

function roomText(data: Figures): string {
  const [spare, quota] = [total(data, "annal_disk_spare_bytes"), total(data, "annal_quota_bytes")];
  return `${bytesText(spare)} free for writes${quota ? `, under a quota of ${bytesText(quota)}` : ""}`;
}

function Tiles({ data }: { data: Figures }): VNode {
  const of = (name: string) => total(data, `annal_${name}`);
  const minute = data.recent_writes.each_second.slice(-60);
  const rate = minute.reduce((a, b) => a + b, 0) / Math.max(minute.length, 1);
  const [stored, failures] = [of("segment_samples"), of("background_failures_total")];
  const [damaged, evicted, doubt] = [
    of("damaged_files"),
    of("evicted_samples_total"),
    of("clock_doubt_seconds"),
  ];
  const tiles = [
    ["Written a second", rate < 100 ? numberText(rate, 3) : countText(rate), "over the last minute"],
    ["Series", countText(of("series")), `${countText(of("active_series"))} active`],
    [
      "Disk",
      bytesText(diskUse(data).reduce((sum, { value }) => sum + value, 0)),
      counted(stored + of("head_samples"), "sample"),
    ],
    [
      "Bytes a sample",
      stored ? numberText(of("segment_bytes") / stored, 3) : "–",
      stored ? "in segments" : "nothing flushed yet",
    ],
    [
      "Memory",
      bytesText(total(data, "process_resident_memory_bytes")),
      `of ${bytesText(of("memory_limit_bytes"))}`,
    ],
    [
      "Up for",
      durationText(Math.ceil(of("uptime_seconds")) * SECOND, 2, " "),
      `annal ${data.figures.annal_build_info?.[0]?.labels.version ?? ""}`,
    ],
  ];
  return (
    <>
      <Failure
        error={
          damaged ? `A repair is needed for ${counted(damaged, "damaged file")}, listed below.` : undefined
        }
      />
      <Failure
        error={
          failures
            ? `${counted(failures, "flush or compaction", "flushes or compactions")} failed. The server’s log says why.`
            : undefined
        }
      />
      <Failure
        error={of("disk_full") ? "The disk is full. Writes are refused until there is room." : undefined}
      />
      {evicted > 0 && (
        <p class="notice">{counted(evicted, "old sample")} had to go, to keep the store under its quota.</p>
      )}
      {doubt > 0 && (
        <p class="notice">
          The clock has jumped {durationText(doubt * SECOND, 2, " ")} ahead, which retention does not follow
          yet.
        </p>
      )}
      <div class="tiles">
        {tiles.map(([title, value, note]) => (
          <section class="card" aria-label={title}>
            <small>{title}</small>
            <b>{value}</b>
            <small>{note}</small>
          </section>
        ))}
      </div>
    </>
  );
}

export function Status({ view: { zone } }: ViewProps): VNode {
  const { data, error } = useLoad(
    [],
    (signal) => get<Figures>("api/v1/status/figures", {}, signal),
    REFRESH_MILLIS,
  );
  const scrub = useLoad([], (signal) => get<Scrub>("api/v1/status/scrub", {}, signal), 5 * REFRESH_MILLIS);
  const ranks = useLoad([], (signal) => get<Cardinality>("api/v1/status/tsdb", { limit: 8 }, signal));
  return (
    <main class="status">
      <Failure error={error ?? scrub.error ?? ranks.error} />
      {data && <Tiles data={data} />}
      <div class="panels">
        {data && (
          <>
            <WriteRate data={data} zone={zone} />
            <Panel title="Disk by kind" note={roomText(data)}>
              <Bars items={diskUse(data)} text={bytesText} />
            </Panel>
            <Refusals data={data} zone={zone} />
          </>
        )}
        {scrub.data && <Damage scrub={scrub.data} zone={zone} />}
        {data && <Latency data={data} zone={zone} />}
        {ranks.data && (
          <>
            <Panel title="Metrics with the most series">
              <Bars items={ranks.data.data.seriesCountByMetricName} text={countText} />
            </Panel>
            <Panel title="Labels with the most values">
              <Bars items={ranks.data.data.labelValueCountByLabelName} text={countText} />
            </Panel>
          </>
        )}
      </div>
    </main>
  );
}
