import type { VNode } from "preact";
import { Dialog } from "./controls";

const KEYS = [
  ["1 2 3 4", "Trend, Objects, Query, Status"],
  ["/", "Search series; then the arrows walk, and Enter plots"],
  ["[ ]", "Earlier, later"],
  ["+ -", "Zoom in, out"],
  ["r", "Choose the time range"],
  ["l", "Follow live, or stop"],
  ["t", "Table or chart"],
  ["← →", "Move the cursor, in a chart; further with Shift"],
  ["Esc", "Unpin the cursor"],
  ["Drag", "Zoom in; with Shift, pan"],
  ["Ctrl Wheel", "Zoom around the pointer"],
  ["Double-click", "Zoom out"],
] as const;

export function Help({ onClose }: { onClose: () => void }): VNode {
  return (
    <Dialog title="Keys" onClose={onClose}>
      <div class="stack">
        <dl>
          {KEYS.map(([keys, action]) => [
            <dt>
              {keys.split(" ").map((key) => (
                <kbd>{key}</kbd>
              ))}
            </dt>,
            <dd>{action}</dd>,
          ])}
        </dl>
        <a href="web/licences.txt">Licences of this page’s libraries</a>
      </div>
    </Dialog>
  );
}
