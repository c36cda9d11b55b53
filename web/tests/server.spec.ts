import { expect } from "@playwright/test";
import { execSync } from "node:child_process";
import { readdirSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { legendRow, RANGE, samples, test } from "./annal";

test("an empty store's lines work as they are copied", async ({ page, start, context }) => {
  await context.grantPermissions(["clipboard-read"]);
  await page.goto((await start("serve")).url);
  const commands = [];
  for (const snippet of [0, 1]) {
    await page.getByRole("button", { name: "Copy" }).nth(snippet).click();
    commands.push(await page.evaluate(() => navigator.clipboard.readText()));
  }
  for (const command of commands)
    expect(execSync(command, { stdio: "pipe", env: { ...process.env, no_proxy: "*" } })).toHaveLength(0);
  await page.getByRole("searchbox").fill("temp");
  await expect(page.getByRole("status")).toHaveText("2 matches");
  await page.getByRole("searchbox").fill("pump1");
  await page.getByRole("button", { name: "pump1.temp" }).click();
  await expect(legendRow(page, "temp")).toContainText("21.5 °C");
});

test("a token opens what it may read, and appears in no URL", async ({ page, start }) => {
  const [writer, reader] = ["the-secret-of-the-writer", "the-secret-of-the-reader"];
  const annal = await start(
    "serve",
    `tokens = [{name = "plc", token = "${writer}", rights = ["write"]},
               {name = "north", token = "${reader}", rights = ["read"], paths = ["root.north.**"]}]`,
  );
  const note = { data: btoa("all is well"), content_type: "text/plain" };
  await annal.write(
    ["north", "south"].map((site) => ({ path: `root.${site}.notes`, samples: samples(1, () => note) })),
    writer,
  );
  const urls: string[] = [];
  page.on("request", (sent) => urls.push(sent.url(), page.url()));
  await page.goto(`${annal.url}/#trend?path=root.north.notes&${RANGE}`);
  for (const [token, refusal] of [
    ["wrong", /wrong/],
    [writer, /read/],
  ] as const) {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
    await expect(page.getByRole("alert")).toHaveText(refusal);
  }
  await page.getByLabel("Token").fill(reader);
  await page.keyboard.press("Enter");
  await expect(page.getByRole("figure")).toContainText("all is well");
  await page.reload();
  await expect(page.locator(".tree")).toHaveText("northnotes");
  await page.getByRole("button", { name: "Log out" }).click();
  await expect(page.getByLabel("Token")).toBeVisible();
  expect(urls.filter((url) => url.includes("secret"))).toEqual([]);
});

test("the status shows writes, sizes, cardinality, refusals and damage", async ({ page, start }) => {
  const annal = await start("serve");
  await annal.write(
    ["a", "b", "c"].map((pump) => ({
      labels: { __name__: "flow", pump },
      samples: samples(100, (second) => second),
    })),
  );
  await annal.send("/api/v1/admin/flush", "");
  expect((await annal.send("/write", "boiler temp=1\nboiler temp=hot")).status).toBe(400);
  await page.goto(`${annal.url}/#status`);
  const region = (name: string) => page.getByRole("region", { name });
  await expect(region("Written a second").locator("b")).toHaveText(/^[1-9]/);
  await expect(region("Bytes a sample").locator("b")).toHaveText(/^\d/);
  await expect(region("Disk by kind")).toContainText(/Segments [1-9]/);
  await expect(region("most series")).toContainText("flow 3");
  await expect(region("Refusals")).toContainText(/1 samples?: .*line 2/s);
  await expect(region("Latency")).toContainText(/\/api\/v1\/points1[\d.]+ [µm]?s/);
  await expect(region("Damage")).toContainText("No damage");

  const [segment = ""] = readdirSync(annal.data, { recursive: true, encoding: "utf8" }).filter((name) =>
    name.endsWith(".seg"),
  );
  truncateSync(join(annal.data, segment), 100);
  await expect(async () => {
    await annal.send("/api/v1/admin/scrub", "");
    await page.reload();
    await expect(region("Damage")).toContainText(segment, { timeout: 3000 });
  }).toPass();
  await expect(page.getByRole("alert")).toContainText("1 damaged file");
});

test("the theme follows the system until it is switched", async ({ page, start }) => {
  await page.emulateMedia({ colorScheme: "dark" });
  await page.goto((await start("serve")).url);
  await expect(page.locator(".top")).toHaveCSS("background-color", "rgb(23, 28, 37)");
  await page.getByRole("button", { name: "light and dark" }).click();
  await page.reload();
  await expect(page.locator(".top")).toHaveCSS("background-color", "rgb(255, 255, 255)");
});
