// node time-page.js URL: the seconds until a hub's cluster page is drawn, as the median of three.
import { withPage } from "./browser.js";

await withPage(
  async (page) => {
    const seconds = [];
    for (let round = 0; round < 3; ++round) {
      await page.goto("about:blank");
      const started = performance.now();
      await page.goto(process.argv[2]);
      await page.locator(".tile").first().waitFor({ timeout: 120_000 });
      seconds.push((performance.now() - started) / 1000);
    }
    console.log(seconds.sort((a, b) => a - b)[1].toFixed(3));
  },
  { ignoreHTTPSErrors: true },
);
