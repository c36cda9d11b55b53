// How the journeys and the benchmark start Chromium.

import { execSync } from "node:child_process";

/** @type {import("@playwright/test").LaunchOptions} */
export const launchOptions = {
  executablePath: process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim(),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    // No name resolves, so nothing can leave the machine.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
};

/**
 * Takes scripts and styles from the folder `ANNAL_PAGE`, if that is set, and not from the binary.
 * @param {import("@playwright/test").Page} page
 * @returns {Promise<void>}
 */
// eslint-disable-next-line @typescript-eslint/explicit-module-boundary-types -- the comment above has them
export async function serveOwnBuild(page) {
  const folder = process.env.ANNAL_PAGE;
  if (!folder) return;
  await page.route("**/web/*", (route) =>
    route.fulfill({
      path: route
        .request()
        .url()
        .replace(/.*\/web/, folder),
    }),
  );
}
