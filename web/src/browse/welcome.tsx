// What an empty store shows: lines that send data to this very server.

import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { IconButton } from "../ui/controls";

function ways(needsToken: boolean): [title: string, lines: string][] {
  const url = new URL(".", location.href).href;
  const ifToken = (text: string) => (needsToken ? text : "");
  const curl = `curl${ifToken(' -H "Authorization: Bearer $ANNAL_TOKEN"')}`;
  return [
    [
      "A plant point, as JSON",
      `${curl} ${url}api/v1/points -d '{"series": [\n  {"path": "root.plant.pump1.temp", "unit": "°C",\n   "samples": [{"t": '$(date +%s)', "v": 21.5}]}]}'`,
    ],
    [
      "Line protocol, as Telegraf and InfluxDB’s clients send it",
      `${curl} ${url}write -d 'boiler,site=north temp=81.5'`,
    ],
    [
      "Prometheus, in prometheus.yml",
      `remote_write:\n  - url: ${url}api/v1/write${ifToken("\n    authorization:\n      credentials_file: annal-token")}`,
    ],
    [
      "A camera frame",
      `${curl} -T frame.jpg -H 'Content-Type: image/jpeg' \\\n  '${url}api/v1/objects/root.plant.cam1.frame?attr.batch=17'`,
    ],
    ["Or look around a simulated plant, on a scratch store", "annal demo --listen 127.0.0.1:9202"],
  ];
}

function Snippet({ title, lines }: { title: string; lines: string }): VNode {
  const text = useRef<HTMLPreElement>(null);
  const [isCopied, setCopied] = useState(false);
  const copy = () => {
    if (text.current) getSelection()?.selectAllChildren(text.current);
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- its successor is missing over plain HTTP
    setCopied(document.execCommand("copy"));
    setTimeout(() => setCopied(false), 2000);
  };
  return (
    <section class="card snippet">
      <header>
        <h3>{title}</h3>
        <IconButton icon={isCopied ? "check" : "copy"} class="plain" label="Copy" onClick={copy} />
      </header>
      <pre ref={text}>{lines}</pre>
    </section>
  );
}

export function Welcome({ needsToken }: { needsToken: boolean }): VNode {
  return (
    <main>
      <div class="welcome stack">
        <h1>This store has no data yet</h1>
        <p>Send some in any of these ways. This page turns into the trend when the first sample arrives.</p>
        {ways(needsToken).map(([title, lines]) => (
          <Snippet title={title} lines={lines} />
        ))}
      </div>
    </main>
  );
}
