// Bundles the dashboard: `node web/build.mjs OUTDIR` writes every asset, and each also as NAME.gz.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

const BUDGET_BYTES = 150_000;
const source = fileURLToPath(new URL("src", import.meta.url));
const [outdir] = process.argv.slice(2);
if (!outdir) {
  console.error("usage: node web/build.mjs OUTDIR");
  process.exit(2);
}

const { outputFiles } = buildSync({
  entryPoints: [
    { in: join(source, "main.tsx"), out: "app" },
    { in: join(source, "styles/index.css"), out: "app" },
  ],
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome111", "firefox115", "safari16.4"],
  write: false,
});
const assets = [
  ...outputFiles.map((file) => [basename(file.path), file.contents]),
  ...["index.html", "icon.svg"].map((name) => [name, readFileSync(join(source, name))]),
].map(([name, contents]) => ({ name, contents, gzipped: gzipSync(contents, { level: 9 }) }));

const total = assets.reduce((sum, asset) => sum + asset.gzipped.length, 0);
if (total > BUDGET_BYTES) {
  console.error(`The dashboard is ${total} bytes gzipped, above its budget of ${BUDGET_BYTES}.`);
  process.exit(1);
}
mkdirSync(outdir, { recursive: true });
for (const { name, contents, gzipped } of assets) {
  writeFileSync(join(outdir, name), contents);
  writeFileSync(join(outdir, `${name}.gz`), gzipped);
}
console.log(`The dashboard is ${total} bytes gzipped.`);
