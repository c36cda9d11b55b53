// Requests to the server that the page came from. The token travels only in a header.

export type Parameters = Record<string, string | number | boolean | string[] | undefined>;

/** Raised on `window` when the server wants another token. */
export const UNAUTHORIZED = "unauthorized";
/** Raised on `window` after each read, with what a reader says that the answer may lack, or null. */
export const WARNED = "warned";
const TOKEN_KEY = "annal.token";
/** The `Date` header has whole seconds, and takes time to arrive. */
const CLOCK_TOLERANCE_MILLIS = 3000;

let clockErrorMillis = 0;

/** The same request would be refused again. */
export class Refusal extends Error {}

/** Live views end at the server's time, since an operator's PC may be minutes off. */
export function serverNow(): number {
  return Date.now() - clockErrorMillis;
}

export function token(): string | null {
  return sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY);
}

export function setToken(token?: string, storage = sessionStorage): void {
  for (const old of [sessionStorage, localStorage]) old.removeItem(TOKEN_KEY);
  if (token) storage.setItem(TOKEN_KEY, token);
}

export function encoded(parameters: Parameters): URLSearchParams {
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, String(value)]),
  );
  return new URLSearchParams(pairs);
}

/** `route` is relative, so that the page also works under a proxy's prefix. Throws the server's message. */
export async function request(route: string, init: RequestInit = {}): Promise<Response> {
  const [headers, secret, sent] = [new Headers(init.headers), token(), Date.now()];
  // Keeps the browser's own password box away.
  headers.set("X-Requested-With", "fetch");
  if (secret) headers.set("Authorization", `Bearer ${secret}`);
  const response = await fetch(route, { ...init, headers }).catch(() => {
    throw new Error("The server does not answer.");
  });
  const error = Date.now() - Date.parse(response.headers.get("Date") ?? "");
  if (Date.now() - sent < 1000 && Math.abs(error - clockErrorMillis) > CLOCK_TOLERANCE_MILLIS) {
    clockErrorMillis = error - 1000;
  }
  if (!/^api\/v1\/(whoami|status\/(figures|scrub))/.test(route)) {
    dispatchEvent(new CustomEvent(WARNED, { detail: response.headers.get("X-Annal-Warning") }));
  }
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event(UNAUTHORIZED));
  const failure = (await response.json().catch(() => ({}))) as { error?: string; message?: string };
  const message = failure.error ?? failure.message ?? `The server answered with status ${response.status}.`;
  throw response.status < 500 ? new Refusal(message) : new Error(message);
}

/** An integer that a number would round becomes a bigint. */
function parseExactly(text: string): unknown {
  // A reviver is several times slower, and most replies need none.
  if (!/[:,[]-?\d{16,}[,}\]]/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value: unknown, context?: { source?: string }) =>
    context?.source && /^-?\d+$/.test(context.source) && !Number.isSafeInteger(value)
      ? BigInt(context.source)
      : value,
  );
}

export async function get<T>(route: string, parameters: Parameters, signal: AbortSignal): Promise<T> {
  const response = await request(`${route}?${encoded(parameters).toString()}`, { signal });
  return parseExactly(await response.text()) as T;
}

export async function post<T>(route: string, body: BodyInit, signal: AbortSignal): Promise<T> {
  return parseExactly(await (await request(route, { method: "POST", body, signal })).text()) as T;
}
