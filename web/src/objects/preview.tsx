// Shows an object's bytes. They are a user's, so they appear only as a raster image, as media or as text.

import type { VNode } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { request } from "../api/http";
import type { StoredObject } from "../api/series";
import { bytesText } from "../format";
import { useLoad } from "../hooks";
import { Icon } from "../ui/icon";

const MAX_BYTES = { small: 8e6, large: 100e6 };
const TEXT_BYTES = 20_000;
const KINDS = [
  ["image", /^image\/(jpeg|png|gif|webp|avif|bmp)$/],
  ["audio", /^audio\/(mpeg|wav|flac|ogg)$/],
  ["video", /^video\/(mp4|webm)$/],
  ["text", /^text\/|[/+](json|xml)$/],
] as const;

export function routeOf({ url }: StoredObject): string {
  return url.slice(1);
}

async function load(object: StoredObject, size: keyof typeof MAX_BYTES, signal: AbortSignal) {
  const type = object.content_type.replace(/;.*/, "").trim().toLowerCase();
  const kind = KINDS.find(([, types]) => types.test(type))?.[0];
  if (kind === "text" && object.size) {
    const response = await request(routeOf(object), {
      signal,
      headers: { Range: `bytes=0-${TEXT_BYTES - 1}` },
    });
    return { text: (await response.text()) + (object.size > TEXT_BYTES ? "…" : "") };
  }
  if (!kind || kind === "text" || object.size > MAX_BYTES[size] || (kind !== "image" && size === "small"))
    return {};
  // The blob gets the type that was checked, even if the object has been overwritten since.
  const bytes = await (await request(routeOf(object), { signal })).blob();
  return { kind, blob: bytes.slice(0, bytes.size, type) };
}

export function Preview({ object, size }: { object: StoredObject; size: keyof typeof MAX_BYTES }): VNode {
  const { data, error, isStale } = useLoad([object.url, object.size], (signal) => load(object, size, signal));
  const url = useMemo(() => data?.blob && URL.createObjectURL(data.blob), [data]);
  useEffect(() => () => URL.revokeObjectURL(url ?? ""), [url]);
  return (
    <div class={`preview ${size}`} aria-busy={isStale}>
      {data?.kind === "image" ? (
        <img src={url} alt={object.content_type} />
      ) : data?.kind === "video" ? (
        <video src={url} controls />
      ) : data?.kind === "audio" ? (
        <audio src={url} controls />
      ) : data?.text ? (
        <pre>{data.text}</pre>
      ) : (
        !isStale && (
          <p>
            <Icon name="file" />
            {error ?? `${object.content_type}, ${bytesText(object.size)}`}
          </p>
        )
      )}
    </div>
  );
}
