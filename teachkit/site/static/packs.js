// Loads what packs.py wrote: scripts that each hold one compressed text.

const PACKS_KEPT = 32;
const packs = new Map(); // a promise of each pack's lines, by its address

function packedText(address) {
  const script = Object.assign(document.createElement("script"), { src: address });
  return new Promise((resolve, reject) => {
    script.onload = () => resolve(script.packed);
    script.onerror = () => reject(new Error(`${address} could not be loaded`));
    document.head.append(script);
  }).finally(() => script.remove());
}

async function unpack(address) {
  const letters = atob(await packedText(address));
  const bytes = new Uint8Array(letters.length);
  for (let place = 0; place < letters.length; place++) bytes[place] = letters.charCodeAt(place);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).text();
}

function linesOf(name) {
  const lines = packs.get(name) ?? unpack(`views/${name}`).then((text) => text.split("\n"));
  lines.catch(() => packs.delete(name)); // so that the next move tries again
  packs.delete(name);
  packs.set(name, lines);
  if (packs.size > PACKS_KEPT) packs.delete(packs.keys().next().value);
  return lines;
}

// The view at a place in a pack, with its figure for one width: "wide" or "narrow". `spellings` change its colours.
async function loadView({ pack, place }, width, spellings) {
  const lines = await linesOf(pack);
  const view = JSON.parse(lines[0])[place];
  const respell = (line, [from, to]) => line.replaceAll(from, to);
  const part = (index) => JSON.parse(Object.entries(view.narrow ? spellings : {}).reduce(respell, lines[index]));
  const { data, layout } = view[width] ?? view.wide;
  const parts = Object.entries(layout).map(([key, index]) => [key, part(index)]);
  return { ...view, figure: { data: data.map(part), layout: Object.fromEntries(parts) } };
}

// Every view of an explorer: its setting, and where it is.
async function loadIndex(name) {
  const [text] = await linesOf(name);
  const inPack = ([pack, settings]) => settings.map((setting, place) => ({ setting, pack, place }));
  return JSON.parse(text).flatMap(inPack);
}

let plotly; // a promise, while it is loading and once it has loaded

function loadPlotly(address) {
  const run = (text) => document.head.append(Object.assign(document.createElement("script"), { text }));
  plotly ??= unpack(address).then(run);
  plotly.catch(() => (plotly = null)); // so that the next move tries again
  return plotly;
}
