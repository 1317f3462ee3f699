// Validates each .wgsl file in a folder with Tint, Dawn's compiler, which checks the uniformity that naga does not.
//
//   node tint.mjs PACKAGES FOLDER      where PACKAGES/node_modules has the package `webgpu`
import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

const [packages, folder] = process.argv.slice(2);
const { create } = await import(pathToFileURL(resolve(packages, 'node_modules/webgpu/index.js')));
const gpu = create(['backend=null']);
const device = await (await gpu.requestAdapter()).requestDevice({ requiredFeatures: ['subgroups'] });

const shaders = readdirSync(folder)
  .filter((name) => name.endsWith('.wgsl'))
  .map((name) => ({ name, source: readFileSync(join(folder, name), 'utf8') }))
  // f64 is wgpu's own extension.
  .filter(({ source }) => !source.startsWith('enable wgpu_f64;'));
let failures = 0;
for (const { name, source } of shaders) {
  device.pushErrorScope('validation');
  // naga refuses this directive, and Tint needs it.
  device.createShaderModule({ code: `enable subgroups; ${source}` });
  const error = await device.popErrorScope();
  if (error) {
    failures += 1;
    console.error(`${join(folder, name)}: ${error.message}`);
  }
}
console.log(`Tint accepts ${shaders.length - failures} of ${shaders.length} shaders`);
process.exit(failures > 0 || shaders.length === 0 ? 1 : 0);
