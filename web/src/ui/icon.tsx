import type { VNode } from "preact";

const SHAPES = {
  chevron: "m6 4 4 4-4 4",
  back: "m10 4-4 4 4 4",
  close: "m4 4 8 8M12 4l-8 8",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9ZM10.3 10.3 14 14",
  zoomOut: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9ZM10.3 10.3 14 14M5 7h4",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2ZM8 5v3l2 1.5",
  download: "M8 2v8M5 7.5l3 3 3-3M2.5 13.5h11",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7Z",
  keys: "M1.5 4h13v8h-13ZM4 6.5h.1M6.6 6.5h.1M9.3 6.5h.1M12 6.5h.1M5 9.5h6",
  tree: "M2.5 3.5h11M5.5 8h8M5.5 12.5h8M2.5 8h.1M2.5 12.5h.1",
  copy: "M5.5 5.5h8v8h-8ZM3 10.5h-.5v-8h8V3",
  check: "m3 8.5 3.5 3.5L13 4.5",
  file: "M3.5 1.5h6l3 3v10h-9ZM9.5 1.5v3h3",
  leave: "M6 2.5H2.5v11H6M10.5 5l3 3-3 3M6 8h7.5",
  trend: "M1.5 10h3l2-6.5 2.5 9 1.5-4.5h4",
};

export type IconName = keyof typeof SHAPES;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={SHAPES[name]} />
    </svg>
  );
}
