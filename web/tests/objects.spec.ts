import { expect } from "@playwright/test";
import { readFileSync } from "node:fs";
import { inUrl, legendRow, place, RANGE, samples, T0, test } from "./annal";

/** A grey image that is one pixel high, and told from others by its width. */
function bitmap(width: number): string {
  const file = Buffer.alloc(54 + 4 * width, 0x80).fill(0, 0, 54);
  file.write("BM");
  for (const [at, value] of [
    [2, file.length],
    [10, 54],
    [14, 40],
    [18, width],
    [22, 1],
    [26, 1 | (32 << 16)],
  ] as const)
    file.writeUInt32LE(value, at);
  return file.toString("base64");
}

function frame(t: string | number, width: number, attrs: object) {
  return { t, v: { data: bitmap(width), content_type: "image/bmp", attrs } };
}

test("the cursor near a spike shows the frame of that nanosecond", async ({ page, start }) => {
  const annal = await start("serve");
  const moment = (nanos: number) => `${T0 + 50}.00000000${nanos}`;
  await annal.write([
    { path: "root.line.force", samples: [...samples(100, () => 1), { t: moment(2), v: 9 }] },
    {
      path: "root.line.camera",
      samples: [1, 2, 3].map((nanos) => frame(moment(nanos), nanos, { shot: `no. ${nanos}` })),
    },
  ]);
  await page.goto(
    `${annal.url}/#trend?path=root.line.force&path=root.line.camera&from=2026-02-15&to=2026-03-15T16:01:40Z`,
  );
  const figure = page.getByRole("figure");
  await expect(figure).toContainText("no. 3");
  await expect(page.getByRole("img", { name: "line.camera: marks" })).toBeVisible();
  await page.mouse.move(...(await place(page, 0.504, 0.07)));
  await expect(figure).toContainText("no. 2");
  await expect(figure.locator("img")).toHaveJSProperty("naturalWidth", 2);
});

test("the gallery filters by attribute, turns pages and leads to the trend", async ({ page, start }) => {
  const annal = await start("serve");
  const cars = Array.from({ length: 60 }, (_, car) =>
    frame(T0 + car, car + 1, { speed: 40 + car, colour: car % 10 ? "white" : 'dark "red"' }),
  );
  await annal.write([{ path: "root.road.camera", samples: cars }]);
  await page.goto(`${annal.url}/#objects?${RANGE}`);
  await page.getByRole("button", { name: "root.road.camera" }).click();
  const [tiles, filter] = [page.getByRole("figure"), page.getByLabel("Filter by attribute")];
  await expect(tiles).toHaveCount(48);
  await page.getByRole("button", { name: "Older" }).click();
  await expect(tiles).toHaveCount(12);

  await filter.fill("speed>");
  await filter.press("Enter");
  await expect(page.getByRole("alert")).toContainText("at character 7");
  await filter.fill("speed>75");
  await filter.press("Enter");
  await expect(tiles).toHaveCount(24);
  await page.getByRole("button", { name: "red" }).first().click();
  await expect(tiles).toHaveText([/speed 90/, /speed 80/]);

  await page.getByRole("button", { name: "Enlarge" }).first().click();
  await page.keyboard.press("ArrowRight");
  await expect(page.getByRole("dialog").locator("img")).toHaveJSProperty("naturalWidth", 41);
  await page.getByRole("button", { name: "Show in the trend" }).click();
  await expect(page.getByRole("figure")).toContainText("at the cursor");
  expect(inUrl(page, "at")).toEqual(["2026-03-01T08:00:40Z"]);
});

test("markup in names, values and objects stays text", async ({ page, start }) => {
  const annal = await start("serve");
  const markup = "<u>x</u>";
  const drawing = `<svg xmlns="http://www.w3.org/2000/svg"><text>${markup}</text></svg>`;
  const object = (t: number, content_type: string) => ({
    t,
    v: { data: btoa(drawing), content_type, attrs: { [markup]: markup } },
  });
  await annal.write([
    { path: `root.a.\`${markup}\``, unit: markup, description: markup, samples: samples(2, () => markup) },
    { path: "root.a.files", samples: [object(T0, "text/html"), object(T0 + 1, "image/svg+xml")] },
  ]);
  await page.goto(`${annal.url}/#trend?path=root.a.*&${RANGE}`);
  await expect(legendRow(page, markup).locator(".value")).toHaveText(markup);
  await expect(page.getByRole("figure").locator("dd")).toHaveText(markup);
  await expect(page.locator("u")).toHaveCount(0);

  await page.getByRole("link", { name: "Objects" }).click();
  await expect(page.getByRole("figure").locator("pre")).toHaveText([drawing, drawing]);
  await page.getByRole("button", { name: "Enlarge" }).first().click();
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download" }).click();
  expect(readFileSync(await (await download).path(), "utf8")).toBe(drawing);
  await expect(page.locator("u, iframe, main img")).toHaveCount(0);
});

test("the demo's URL opens on the event, on a wide screen and a narrow one", async ({ page, start }) => {
  await page.goto((await start("demo")).url);
  await expect(page.getByRole("figure")).toContainText("burst");
  await expect(page.getByRole("figure").locator("img")).toHaveJSProperty("naturalWidth", 480);
  await page.setViewportSize({ width: 360, height: 740 });
  for (const [tab, part] of [
    ["Trend", ".uplot"],
    ["Objects", ".gallery img"],
    ["Query", ".examples button"],
    ["Status", ".bars"],
  ] as const) {
    await page.getByRole("link", { name: tab }).click();
    await expect(page.locator(part).first()).toBeVisible();
    await expect(page.locator("html")).toHaveJSProperty("scrollWidth", 360);
  }
});
