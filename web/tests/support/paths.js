import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const source = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));
export const built = (path) => join(process.env.GPUWARD_BUILD_DIR ?? source("build"), path);

export const scratch = mkdtempSync(join(tmpdir(), "gpuward-web-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
