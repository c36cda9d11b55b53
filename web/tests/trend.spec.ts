import { expect } from "@playwright/test";
import { readFileSync } from "node:fs";
import { drag, inkAt, inUrl, legendRow, place, RANGE, samples, T0, test } from "./annal";

const PUMP = [
  {
    path: "root.plant.pump.temp",
    unit: "°C",
    description: "Bearing",
    samples: samples(100, (second) => second),
  },
  { path: "root.plant.pump.flow", unit: "m³/h", samples: samples(100, (second) => 500 - second) },
  { path: "root.plant.pump.state", samples: samples(100, (second) => (second < 50 ? "run" : "trip")) },
  { path: "root.plant.pump.on", samples: samples(100, (second) => second < 50) },
];

test("points are found, plotted and read at the cursor, and the URL brings it all back", async ({
  page,
  start,
}) => {
  const annal = await start("serve");
  await annal.write(PUMP);
  await page.goto(annal.url);
  for (const name of ["flow", "state", "on"])
    await page.getByRole("button", { name: new RegExp(`^${name}\\b`) }).click();
  await page.getByRole("searchbox").fill("bearing");
  await page.getByRole("list", { name: "Matches" }).getByRole("button", { name: "pump.temp" }).click();
  await expect(legendRow(page, "temp")).toContainText("99 °C");

  await page.getByRole("button", { name: "All data" }).click();
  await expect(page.locator(".unit")).toHaveText(["m³/h", "°C"]);
  await expect(page.getByRole("img", { name: "pump.state: run, trip" })).toBeVisible();
  await expect(page.getByRole("img", { name: "pump.on: true, false" })).toBeVisible();

  await page.getByTitle("Choose the time range").click();
  await page.getByLabel("From").fill("2026-03-01 08:00");
  await page.getByLabel("To", { exact: true }).fill("yesterday");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("“yesterday” is not a time");
  await page.getByLabel("To", { exact: true }).fill("2026-03-01 08:01:40");
  await page.keyboard.press("Enter");
  await page.mouse.click(...(await place(page, 0.755)));
  await page.getByLabel("Time zone").selectOption("Asia/Tokyo");
  await page.getByRole("button", { name: "Stacked" }).click();
  await page.reload();
  await expect(page.locator(".uplot")).toHaveCount(2);
  await expect(legendRow(page, "temp")).toContainText("75 °C2026-03-01 17:01:15");
  await expect(legendRow(page, "state")).toContainText("trip");
  await expect(page.locator(".time-axis")).toContainText("17:01:00");
});

test("a line slopes or steps, and has a gap while it is Bad", async ({ page, start }) => {
  const annal = await start("serve");
  const stored = [
    { t: T0, v: 0 },
    { t: T0 + 40, v: 10 },
    { t: T0 + 60, v: 99, q: "BadSensorFailure" },
    { t: T0 + 80, v: 10 },
    { t: T0 + 100, v: 10 },
  ];
  await annal.write([
    { path: "root.a.sloped", samples: stored },
    { path: "root.a.stepped", stepped: true, samples: stored },
  ]);
  for (const [name, early] of [
    ["sloped", 0.5],
    ["stepped", 0.94],
  ] as const) {
    await page.goto(`${annal.url}/#trend?path=root.a.${name}&${RANGE}&at=2026-03-01T08:01:10Z`);
    await expect(legendRow(page, name)).toContainText("BadSensorFailure");
    await expect.poll(() => inkAt(page, 0.2)).toBeCloseTo(early, 1);
    expect(await inkAt(page, 0.55)).toBeCloseTo(0.06, 1);
    expect(await inkAt(page, 0.61)).toBeUndefined();
    expect(await inkAt(page, 0.95)).toBeCloseTo(0.06, 1);
  }
});

test("dragging zooms from thirty years to a millisecond, and Back undoes it", async ({ page, start }) => {
  const annal = await start("serve");
  const stored = ["1996-01-01T00:00:00Z", "2026-01-01T00:00:00Z"].map((t) => ({ t, v: 7.5 }));
  await annal.write([{ path: "root.a.level", samples: stored }]);
  await page.goto(`${annal.url}/#trend?path=root.a.level&from=1996-01-01&to=2026-01-01`);
  await expect(page.locator(".time-axis")).toContainText("2025");
  for (let turn = 0; turn < 7; turn++) await drag(page, 0.5, 0.51);
  const [from = NaN, to = NaN] = ["from", "to"].map((name) => Date.parse(inUrl(page, name).join()));
  expect(to - from).toBe(1);
  await expect(page.locator(".time-axis")).toContainText(/\d\.\d{6}/);
  await expect.poll(() => inkAt(page, 0.3)).toBeCloseTo(0.5, 1);
  for (let turn = 0; turn < 7; turn++) await page.goBack();
  await expect(page.locator(".time-axis")).toContainText("2025");
});

test("the axis and the cursor follow the clocks through the hour that they repeat", async ({
  page,
  start,
}) => {
  const annal = await start("serve");
  await annal.write(PUMP);
  await page.goto(
    `${annal.url}/#trend?path=root.plant.pump.temp&from=2026-10-24T23:45:00Z&to=2026-10-25T03:45:00Z&tz=Europe/Berlin&at=2026-10-25T01:30:00Z`,
  );
  await expect(page.locator(".time-axis span")).toHaveText([
    /^02:00/,
    "02:30",
    "02:00",
    "03:00",
    "03:30",
    "04:00",
    "04:30",
  ]);
  await expect(page.locator(".cursor")).toHaveText("2026-10-25 02:30:00");
});

test("the table, the cursor and the CSV keep every digit", async ({ page, start }) => {
  const annal = await start("serve");
  const exact = [
    { t: `${T0 + 99}.000000001`, v: "9007199254740993", type: "int" },
    { t: `${T0 + 99}.000000002`, v: "18446744073709551615", type: "uint" },
  ];
  const dense = Array.from({ length: 300 }, (_, index) => ({ t: T0 + index / 4, v: index }));
  await annal.write([
    { path: "root.a.count", samples: exact },
    { path: "root.a.dense", samples: dense },
  ]);
  await page.goto(`${annal.url}/#trend?path=root.a.*&${RANGE}&at=2026-03-01T08:01:39.000000001Z`);
  await expect(legendRow(page, "count")).toContainText("9007199254740993");

  await page.getByRole("button", { name: "Table" }).click();
  const rows = page.getByRole("table", { name: "Samples" }).locator("tbody tr");
  await expect(rows.first()).toHaveText("2026-03-01 08:01:39.000000002 18446744073709551615");
  await expect(rows.last()).toContainText(" 102");
  await page.getByRole("button", { name: "Older" }).click();
  await expect(rows).toHaveCount(102);
  await expect(rows.first()).toContainText(" 101");

  await page.getByRole("button", { name: "CSV" }).click();
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download" }).click();
  const lines = readFileSync(await (await download).path(), "utf8")
    .trim()
    .split("\n");
  expect(lines).toHaveLength(303);
  expect(lines[1]).toMatch(/08:01:39\.000000001.*9007199254740993/);
});

test("a link's offsets are read, and what cannot be used is named", async ({ page, start }) => {
  const annal = await start("serve");
  await annal.write(
    Array.from({ length: 45 }, (_, index) => ({
      path: `root.a.p${index}`,
      samples: samples(2, () => index),
    })),
  );
  await page.goto(
    `${annal.url}/#trend?path=root.a.*&from=2026-03-01T09:00:00+01:00&to=2026-03-01T10:00:00+01:00`,
  );
  await expect(page.getByTitle("Choose the time range")).toHaveText("2026-03-01 08:00 – 09:00");
  await expect(page.getByText("Only 40 of the link’s 45 series")).toBeVisible();
  await page.goto(`${annal.url}/#trend?last=banana&tz=Mars/X`);
  await expect(page.getByRole("alert")).toContainText("last=banana and tz=Mars/X");
});

test("the shortest state shows, and a dot is where the legend's value is", async ({ page, start }) => {
  const annal = await start("serve");
  await annal.write([
    {
      path: "root.a.level",
      samples: samples(100, (second) => (second === 10 ? 0 : second === 90 ? 8 : second === 50 ? 6 : 4)),
    },
    { path: "root.a.state", samples: samples(100, (second) => (second === 50 ? "trip" : "run")) },
  ]);
  await page.goto(`${annal.url}/#trend?path=root.a.*&from=2026-01-01&to=2027-01-01&at=2026-03-01T08:00:50Z`);
  await expect(page.getByRole("img", { name: "a.state: run, trip" })).toBeVisible();
  const dot = await page.locator(".dot").boundingBox();
  expect((dot?.y ?? NaN) + 5.5).toBeCloseTo((await place(page, 0, 2.5 / 9))[1], -1);
});

test("a live view shows new samples, and a stopped one keeps its range", async ({ page, start }) => {
  const annal = await start("serve");
  const write = (v: number) =>
    annal.write([{ path: "root.a.level", samples: [{ t: new Date(Date.now() - 2000), v }] }]);
  await write(11.5);
  await page.goto(`${annal.url}/#trend?path=root.a.level&last=5m`);
  await expect(legendRow(page, "level")).toContainText("11.5");
  await write(42.25);
  await expect(legendRow(page, "level").locator(".limit")).toHaveText(["11.5", "42.25"]);
  await page.getByRole("button", { name: "Live" }).click();
  const [from = NaN, to = NaN] = ["from", "to"].map((name) => Date.parse(inUrl(page, name).join()));
  expect(to - from).toBe(300_000);
});

test("the keyboard alone finds, plots, zooms and reads", async ({ page, start }) => {
  const annal = await start("serve");
  await annal.write(PUMP);
  await page.goto(`${annal.url}/#trend?${RANGE}`);
  await expect(page.getByRole("button", { name: "temp" })).toBeVisible();
  await page.keyboard.press("/");
  await page.keyboard.type("temp");
  await expect(page.getByRole("status")).toHaveText("1 match");
  for (const key of ["ArrowDown", "Enter", "+"]) await page.keyboard.press(key);
  await expect(legendRow(page, "temp").locator(".limit")).toHaveText(["25", "74"]);
  await page.getByRole("application").press("Shift+ArrowRight");
  await expect(legendRow(page, "temp")).toContainText("55 °C");
  await page.keyboard.press("t");
  await expect(page.getByRole("table", { name: "Samples" })).toBeVisible();
  await page.keyboard.press("?");
  await expect(page.getByRole("dialog", { name: "Keys" })).toBeVisible();
});
