// Starts the real binary for a journey, and fails any journey in which the page misbehaves.

import { test as base, expect, type Locator, type Page } from "@playwright/test";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { serveOwnBuild } from "../chromium.js";

export interface Annal {
  /** As it was printed. */
  url: string;
  data: string;
  send: (route: string, body: string, token?: string) => Promise<Response>;
  write: (series: object[], token?: string) => Promise<void>;
}

type Start = (command: "serve" | "demo", config?: string) => Promise<Annal>;

export const test = base.extend<{ start: Start }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern
  async start({}, provide) {
    const folder = mkdtempSync(join(tmpdir(), "annal-web-"));
    const stops: (() => Promise<unknown>)[] = [];
    await provide(async (command, config = "") => {
      const [data, file] = [join(folder, "data"), join(folder, "annal.toml")];
      writeFileSync(file, config, { mode: 0o600 });
      const flags = command === "serve" ? ["--data", data, "--config", file] : [];
      const env = { ...process.env, ANNAL_TOKEN: undefined };
      const child = spawn(
        process.env.ANNAL ?? "../target/debug/annal",
        [command, "--listen", "127.0.0.1:0", ...flags],
        { env },
      );
      const ended = once(child, "exit");
      stops.push(() => (child.kill(), ended));
      let printed = "";
      const url = await new Promise<string>((resolve, reject) => {
        (command === "serve" ? child.stderr : child.stdout).on("data", (text: Buffer) => {
          const found = /(http:\S+)\s/.exec((printed += text.toString()))?.[1];
          if (found) resolve(found);
        });
        ended.then(() => reject(new Error(`annal ended: ${printed}`)), reject);
      });
      const send: Annal["send"] = (route, body, token) =>
        fetch(new URL(route, url), {
          method: "POST",
          body,
          headers: token ? { Authorization: `Bearer ${token}` } : {},
        });
      const write: Annal["write"] = async (series, token) =>
        expect(await (await send("/api/v1/points", JSON.stringify({ series }), token)).text()).toBe("");
      return { url, data, send, write };
    });
    await Promise.all(stops.map((stop) => stop()));
    rmSync(folder, { recursive: true });
  },

  async page({ page }, provide) {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => faults.push(`a script opened a dialog: ${dialog.message()}`));
    page.on(
      "console",
      (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()),
    );
    page.on(
      "request",
      (sent) => !/^(blob:)?http:\/\/127\.0\.0\.1:/.test(sent.url()) && faults.push(sent.url()),
    );
    await serveOwnBuild(page);
    await provide(page);
    expect(faults).toEqual([]);
  },
});

/** 2026-03-01T08:00:00Z, where the journeys' samples start, and the URL's part for the 100 seconds from then. */
export const T0 = 1772352000;
export const RANGE = "from=2026-03-01T08:00:00Z&to=2026-03-01T08:01:40Z";

export function samples(count: number, value: (second: number) => unknown): object[] {
  return Array.from({ length: count }, (_, second) => ({ t: T0 + second, v: value(second) }));
}

export function inUrl(page: Page, name: string): string[] {
  return new URLSearchParams(page.url().split("?")[1]).getAll(name);
}

export function legendRow(page: Page, name: string): Locator {
  return page.getByRole("table", { name: "Legend" }).getByRole("row").filter({ hasText: name });
}

/** A place in the first plot, by its shares of the plot's width and height. */
export async function place(page: Page, across: number, down = 0.5): Promise<[number, number]> {
  await expect(page.locator(".chart")).not.toHaveAttribute("aria-busy", "true");
  // A redraw replaces the plot, so it is found and measured in one step.
  const found = await page.waitForFunction(
    () => document.querySelector(".u-over")?.getBoundingClientRect().toJSON() as DOMRect,
  );
  const box = await found.jsonValue();
  return [box.x + across * box.width, box.y + down * box.height];
}

export async function drag(page: Page, from: number, to: number): Promise<void> {
  await page.mouse.move(...(await place(page, from)));
  await page.mouse.down();
  await page.mouse.move(...(await place(page, to)), { steps: 2 });
  await page.mouse.up();
}

/** How far down the first pen is drawn at a share of the plot's width, as a share of its height. */
export function inkAt(page: Page, across: number): Promise<number | undefined> {
  return page.evaluate((across) => {
    const [canvas, area] = [
      document.querySelector<HTMLCanvasElement>(".uplot canvas"),
      document.querySelector<HTMLElement>(".u-over"),
    ];
    if (!canvas || !area) return NaN;
    const column =
      canvas
        .getContext("2d")
        ?.getImageData(area.offsetLeft + across * area.offsetWidth, area.offsetTop, 1, area.offsetHeight)
        .data ?? [];
    for (let at = 0; at < column.length; at += 4) {
      const [red = 0, , blue = 0, alpha = 0] = column.slice(at, at + 4);
      if (alpha > 100 && blue > red + 100) return at / column.length;
    }
    return undefined;
  }, across);
}
