import { expect, type Page } from "@playwright/test";
import { inkAt, legendRow, RANGE, samples, test } from "./annal";

const FLOWS = ["a", "b"].map((pump, index) => ({
  labels: { __name__: "pump_flow", pump },
  samples: samples(100, (second) => second * (index + 1)),
}));

async function run(page: Page, query: string) {
  await page.getByLabel("Query").press("ControlOrMeta+a");
  await page.keyboard.insertText(query);
  await page.getByRole("button", { name: "Run" }).click();
}

test("PromQL completes, and gives a graph, a table or the place of an error", async ({ page, start }) => {
  const annal = await start("serve");
  await annal.write(FLOWS);
  await page.goto(`${annal.url}/#query?${RANGE}`);
  await page.getByLabel("Query").pressSequentially("pump_f");

  await page.getByRole("option", { name: "pump_flow" }).click();
  await page.getByLabel("Query").pressSequentially('{pump="');
  await page.getByRole("option", { name: "b", exact: true }).click();
  await page.keyboard.press("Enter");
  await expect(legendRow(page, 'pump_flow{pump="b"}')).toContainText("198");
  await expect.poll(() => inkAt(page, 0.5)).toBeCloseTo(0.5, 1);

  await run(page, "sum(pump_flow)");
  await page.getByRole("button", { name: "Table" }).click();
  await page.reload();
  await expect(page.getByRole("table", { name: "Result" })).toContainText("297");

  await run(page, 'sum(\n{pump="炉炉"} + nonsense(1))');
  await expect(page.getByRole("alert")).toContainText("parse error");
  await expect(page.locator(".cm-lintRange-error")).toHaveText("nonsense");
});

test("native and classic histograms are heat maps", async ({ page, start }) => {
  const annal = await start("serve");
  const native = { schema: 0, count: 10, sum: 20, positive_spans: [[1, 2]], positive_counts: [3, 7] };
  await annal.write([
    { labels: { __name__: "native" }, samples: samples(100, () => native) },
    ...Object.entries({ "2": 3, "4": 10 }).map(([le, count]) => ({
      labels: { __name__: "classic_bucket", le },
      samples: samples(100, () => count),
    })),
  ]);
  for (const query of ["native", "classic_bucket"]) {
    await page.goto("about:blank");
    await page.goto(`${annal.url}/#query?${RANGE}&q=${query}`);
    await page.getByRole("img", { name: "Heat map" }).hover({ position: { x: 500, y: 50 } });
    await expect(page.locator(".heat-key b")).toHaveText("2 to 4: 7");
  }
  await page.getByRole("button", { name: "Lines" }).click();
  await expect(legendRow(page, 'le="4"')).toContainText("10");
});

test("tree SQL completes paths, keeps integers whole, and changes nothing", async ({ page, start }) => {
  const annal = await start("serve");
  await annal.write([
    {
      path: "root.plant.strokes",
      type: "int",
      samples: samples(3, (second) => `900719925474099${3 + second}`),
    },
  ]);
  await page.goto(`${annal.url}/#query`);
  await page.getByRole("button", { name: "Tree SQL" }).click();
  await expect(page.getByRole("button", { name: "SHOW TIMESERIES" })).toBeVisible();
  await run(page, "delete from root.plant.*");
  await expect(page.getByRole("alert")).toContainText("only reads");

  await annal.write([{ path: "root.site.dense", samples: samples(10_001, () => 1) }]);
  await run(page, "select dense from root.site align by device");
  await expect(page.getByRole("status")).toContainText("10,000 rows");

  await run(page, "select '炉😀' frm root.plant");
  await expect(page.locator(".cm-lintRange-error")).toHaveText("frm");

  await page.getByLabel("Query").press("ControlOrMeta+a");
  await page.getByLabel("Query").pressSequentially("select * from root.p");
  await page.getByRole("option", { name: "plant" }).click();
  await page.keyboard.press("Enter");
  await expect(page.getByRole("table", { name: "Result" }).locator("td.number")).toHaveText([
    "9007199254740993",
    "9007199254740994",
    "9007199254740995",
  ]);
  await page.getByRole("button", { name: "Graph" }).click();
  await expect(legendRow(page, "root.plant.strokes")).toBeVisible();
});
