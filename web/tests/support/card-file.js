import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { built, scratch } from "./paths.js";

/** Opens an HTML card, and returns the list in which whatever else it asks for is recorded. */
export async function openFile(page, path) {
  const url = pathToFileURL(path).href;
  const requests = [];
  page.on("request", (request) => request.url() !== url && requests.push(request.url()));
  await page.goto(url);
  await page.locator("h1").waitFor();
  return requests;
}

export function openCard(page, card) {
  const path = join(scratch, "card.html");
  const options = { input: JSON.stringify(card), maxBuffer: Infinity };
  writeFileSync(path, execFileSync(built("bin/gpuward-card-to-html"), [card.title], options));
  return openFile(page, path);
}
