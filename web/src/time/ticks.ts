// Where a time axis has its ticks, from microseconds to centuries, by the clocks of a zone.

import type { Temporal } from "temporal-polyfill";
import { inZone, toMillis, toNanos } from "./instant";
import { DAY, HOUR, MINUTE, type Range, SECOND, span, YEAR } from "./range";

export interface Tick {
  millis: number;
  label: string;
  /** The date or year, where it differs from the last tick's. */
  context: string;
}

const TICK_PIXELS = 88;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const DECIMAL = [1, 2, 5, 10, 20, 50, 100, 200, 500];
const STEPS = (
  [
    ["microsecond", 0.001, DECIMAL],
    ["millisecond", 1, DECIMAL],
    ["second", SECOND, [1, 2, 5, 10, 15, 30]],
    ["minute", MINUTE, [1, 2, 5, 10, 15, 30]],
    ["hour", HOUR, [1, 2, 3, 6, 12]],
    ["day", DAY, [1, 2, 4, 7, 14]],
    ["month", 31 * DAY, [1, 2, 3, 6]],
    ["year", YEAR, DECIMAL],
  ] as const
).flatMap(([unit, millis, counts]) => counts.map((count) => ({ unit, count, millis: millis * count })));

type Step = (typeof STEPS)[number];
type Time = Temporal.PlainDateTime;

function floored(time: Time, { unit, count }: Step): Time {
  const midnight = time.withPlainTime();
  if (unit === "year") return midnight.with({ year: time.year - (time.year % count), month: 1, day: 1 });
  if (unit === "month") return midnight.with({ month: time.month - ((time.month - 1) % count), day: 1 });
  if (unit === "day") return midnight.subtract({ days: count < 7 ? 0 : time.dayOfWeek - 1 });
  return time.round({ smallestUnit: unit, roundingIncrement: count, roundingMode: "floor" });
}

function labels(time: Time, { unit }: Step): [string, string] {
  const month = MONTHS[time.month - 1] ?? "";
  if (unit === "year") return [`${time.year}`, ""];
  if (unit === "month") return [month, `${time.year}`];
  if (unit === "day") return [`${time.day} ${month}`, `${time.year}`];
  const clock = time.toPlainTime().toString({ smallestUnit: unit === "hour" ? "minute" : unit });
  const date = `${time.day} ${month} ${time.year}`;
  return unit.endsWith("second") && unit !== "second"
    ? [clock.slice(5), `${date} ${clock.slice(0, 5)}`]
    : [clock, date];
}

export function timeTicks(range: Range, pixels: number, zone: string): Tick[] {
  const step = STEPS.find(({ millis }) => millis >= (span(range) * TICK_PIXELS) / pixels);
  if (!step) return [];
  const [start, duration] = [inZone(toNanos(range.from), zone), { [`${step.unit}s`]: step.count }];
  const ticks: Tick[] = [];
  const first = floored(start.toPlainDateTime(), step);
  let time =
    step.millis > HOUR ? first.toZonedDateTime(zone) : start.subtract(first.until(start.toPlainDateTime()));
  for (let shown = ""; toMillis(time.epochNanoseconds) <= range.to;) {
    const [millis, [label, context]] = [
      toMillis(time.epochNanoseconds),
      labels(time.toPlainDateTime(), step),
    ];
    if (millis >= range.from) {
      ticks.push({ millis, label, context: context === shown ? "" : context });
      shown = context;
    }
    // Short steps go by elapsed time, so that an hour which the clocks repeat has its ticks twice.
    time =
      step.millis > HOUR
        ? floored(time.toPlainDateTime().add(duration), step).toZonedDateTime(zone)
        : time.add(duration);
  }
  return ticks;
}
