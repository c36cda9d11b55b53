// A time that names a sample is a bigint of nanoseconds. One that only places something on the screen is a
// number of milliseconds, which is good to a microsecond.

import { Temporal } from "temporal-polyfill";

const NANOS_PER_MILLI = 1_000_000n;
const WHOLE_SECONDS = "2026-03-01T08:00:00".length;

export const LOCAL_ZONE = Temporal.Now.timeZoneId();

/** Of a time as the server prints it. */
export function millisOf(time: string): number {
  if (time.length === WHOLE_SECONDS + 1) return Date.parse(time);
  const fraction = Number(`0${time.slice(WHOLE_SECONDS, -1)}`);
  return Date.parse(`${time.slice(0, WHOLE_SECONDS)}Z`) + fraction * 1000;
}

export function nanosOf(time: string): bigint {
  return Temporal.Instant.from(time).epochNanoseconds;
}

export function toNanos(millis: number): bigint {
  const whole = Math.floor(millis);
  return BigInt(whole) * NANOS_PER_MILLI + BigInt(Math.round((millis - whole) * 1000) * 1000);
}

export function toMillis(nanos: bigint): number {
  return Number(nanos / NANOS_PER_MILLI) + Number(nanos % NANOS_PER_MILLI) / 1e6;
}

export function rfc3339(nanos: bigint): string {
  return new Temporal.Instant(nanos).toString();
}

export function inZone(nanos: bigint, zone: string): Temporal.ZonedDateTime {
  return new Temporal.ZonedDateTime(nanos, zone);
}

/** As that zone's clocks show it, with its fraction in groups of three digits. */
export function clockText(nanos: bigint, zone: string): string {
  const digits = ([0, 3, 6] as const).find((digits) => nanos % 10n ** BigInt(9 - digits) === 0n) ?? 9;
  return inZone(nanos, zone).toPlainDateTime().toString({ fractionalSecondDigits: digits }).replace("T", " ");
}

/** Reads a date and time, in `zone` unless it has an offset. */
export function parseTime(text: string, zone: string): bigint | undefined {
  try {
    if (/:.*(z|[+-][\d:]+)$/i.test(text)) return nanosOf(text);
    return Temporal.PlainDateTime.from(text).toZonedDateTime(zone).epochNanoseconds;
  } catch {
    return undefined;
  }
}

export function isZone(zone: string): boolean {
  try {
    return Boolean(inZone(0n, zone));
  } catch {
    return false;
  }
}
