// Colours that are drawn on canvases. Each reads on both the light and the dark theme.

const PENS = [
  "#3b82f6",
  "#f0761a",
  "#14a37f",
  "#d946a6",
  "#8b5cf6",
  "#c99a06",
  "#0ea5c6",
  "#e5484d",
  "#6aa51f",
  "#a1795a",
  "#6b7fd7",
  "#8a94a3",
];
const STATES = ["#2f7fb8", "#b8642a", "#7d5cc0", "#1f8a70", "#b5487f", "#8c7a1c", "#4d6bd1", "#5f8a2c"];

export const INK = "#7a8494";
export const GRID = "#8490a326";
export const IDLE = "#8490a338";
export const BAD = "#e5484d";
export const UNCERTAIN = "#e0a100";
export const FONT = "11px Inter, system-ui, sans-serif";

export function penColour(index: number): string {
  return PENS[index % PENS.length] ?? INK;
}

export function stateColour(index: number): string {
  return STATES[index % STATES.length] ?? INK;
}

/** From cold at 0 to hot at 1. */
export function heatColour(share: number): string {
  return `oklch(${0.5 + 0.36 * share} 0.17 ${265 + 185 * share} / ${0.35 + 0.65 * Math.min(1, share * 3)})`;
}
