// Bundles the page into the annal crate, which embeds it, or into the folder that is given.

import { build } from "esbuild";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";

const outdir = process.argv[2] ?? "../crates/annal/page";

const { metafile } = await build({
  entryPoints: { app: "src/main.tsx", index: "src/index.html", icon: "src/icon.svg" },
  loader: { ".html": "copy", ".svg": "copy" },
  outdir,
  bundle: true,
  splitting: true,
  chunkNames: "[name]",
  format: "esm",
  target: "es2023",
  minify: true,
  lineLimit: 500,
  legalComments: "none",
  banner: { js: "// Built from web/src. The libraries in it, and their licences, are in licences.txt." },
  metafile: true,
});

const folders = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
const licences = [...new Set(folders)].sort().map((folder) => {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  if (!file) throw new Error(`${folder} is bundled, but has no licence file`);
  const text = readFileSync(`${folder}/${file}`, "utf8").trim();
  return `==== ${folder.replace(/^.*node_modules\//, "")} ====\n\n${text}\n`;
});
writeFileSync(`${outdir}/licences.txt`, licences.join("\n"));
