// What the server says about itself.

export interface Member {
  labels: Record<string, string>;
  value?: number;
  /** Of a timing, whose other figures are seconds. */
  count?: number;
  p50?: number;
  p90?: number;
  p99?: number;
  max?: number;
}

export interface Figures {
  figures: Record<string, Member[] | undefined>;
  recent_writes: { end: string; each_second: number[] };
  failures: { reason: string; count: number; last_time: string; last_message: string }[];
}

export interface Scrub {
  enabled: boolean;
  running: boolean;
  checked_bytes: number;
  total_bytes: number;
  last_finished: string | null;
  damage: { file: string; offset: number | null; cause: string; found: string | null; mended: boolean }[];
}

export type Ranking = { name: string; value: number }[];

export interface Cardinality {
  data: { seriesCountByMetricName: Ranking; labelValueCountByLabelName: Ranking };
}

export function total({ figures }: Figures, name: string): number {
  return (figures[name] ?? []).reduce((sum, { value = 0 }) => sum + value, 0);
}
