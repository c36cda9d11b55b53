import { defineConfig } from "@playwright/test";
import { launchOptions } from "./chromium.js";

export default defineConfig({
  testDir: "tests",
  workers: 1,
  forbidOnly: true,
  reporter: "list",
  // These are limits for a loaded machine. No journey times anything.
  timeout: 180_000,
  expect: { timeout: 30_000 },
  use: {
    launchOptions,
    viewport: { width: 1440, height: 900 },
    timezoneId: "UTC",
    screenshot: "only-on-failure",
  },
});
