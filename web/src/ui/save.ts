import { request } from "../api/http";

/** Saves a reply as a file. A plain link could not carry the token. */
export async function save(
  route: string,
  name: string | undefined,
  signal?: AbortSignal,
  onProgress?: (bytes: number) => void,
): Promise<void> {
  const response = await request(route, { signal });
  let bytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, out) {
      bytes += chunk.length;
      onProgress?.(bytes);
      out.enqueue(chunk);
    },
  });
  // A blob has the page's origin, so it must never keep a type that a browser would run.
  const headers = { "Content-Type": "application/octet-stream" };
  const link = document.createElement("a");
  link.href = URL.createObjectURL(
    await new Response(response.body?.pipeThrough(counter), { headers }).blob(),
  );
  link.download =
    name ?? /filename="(.*)"/.exec(response.headers.get("Content-Disposition") ?? "")?.[1] ?? "object";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
