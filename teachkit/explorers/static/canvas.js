// Draws one plotly figure. It tells Python about clicks, zooms and hidden series, and stores a still picture.

const STILL_WIDTH = 940;
const STILL_DELAY = 2000; // milliseconds without a change, so that taking a still never slows a control
const SMALLEST_SHARE = 0.85; // of its own height, to which a figure shrinks to fit the window

function plotlyLoaded() {
  return globalThis.Plotly ?? new Promise((resolve) => addEventListener("teachkit-plotly", resolve, { once: true }));
}

// The room in which the figure and its controls fit the window together.
function roomFor(el, ownHeight) {
  const frame = el.closest(".teachkit-frame");
  const controls = el.getBoundingClientRect().top - frame.getBoundingClientRect().top + frame.scrollTop;
  const width = el.offsetWidth;
  if (document.fullscreenElement === frame) return { width, height: innerHeight - controls - 16, scale: Infinity };
  const area = frame.closest(".jp-Notebook")?.clientHeight ?? Infinity;
  return { width, height: Math.max(SMALLEST_SHARE * ownHeight, area - controls - 12), scale: 1 };
}

// Run All leaves the reader at a notebook's last cell. The first picture takes them back up.
function returnFromTheFoot(frame) {
  const notebook = frame.closest(".jp-Notebook");
  if (notebook?.querySelector(".teachkit-frame") !== frame) return;
  const cells = [...notebook.querySelectorAll(".jp-Cell")];
  const atTheFoot = cells.at(-1).classList.contains("jp-mod-active");
  const ranOnItsOwn = cells.slice(-2).includes(frame.closest(".jp-Cell"));
  if (!atTheFoot || ranOnItsOwn) return;

  // JupyterLab scrolls down again as cells finish, so hold the place until they have, or until the reader acts.
  const hold = setInterval(() => frame.scrollIntoView({ block: "end" }), 100); // so that the title shows too
  const release = () => clearInterval(hold);
  for (const action of ["wheel", "pointerdown", "keydown", "touchstart"]) {
    addEventListener(action, release, { once: true, capture: true });
  }
  const isRunning = (prompt) => prompt.textContent.includes("*");
  const watch = setInterval(() => {
    if (frame.isConnected && [...notebook.querySelectorAll(".jp-InputPrompt")].some(isRunning)) return;
    clearInterval(watch);
    setTimeout(release, 600);
  }, 100);
}

// Gives a widget's still its image. The kernel cannot: after a reload, JupyterLab no longer passes its updates on.
function putInTheNotebook(notebook, id, image) {
  for (const { outputs } of notebook?.cells ?? []) {
    for (let place = 0; place < (outputs?.length ?? 0); place++) {
      const output = outputs.get(place).toJSON();
      const page = [output.data?.["text/html"]].flat().join("");
      if (!page.includes(`data-widget="${id}"`)) continue;
      const picture = `</p><img src="${image}" alt="The picture as it last was"></div>`;
      outputs.set(place, { ...output, data: { "text/html": page.replace(/<\/p>.*$/s, picture) } });
    }
  }
}

async function render({ model: painter, el }) {
  const model = await painter.widget_manager.get_model(painter.get("screen_id"));
  const plot = el.appendChild(document.createElement("div")).appendChild(document.createElement("div"));
  let figure, ownHeight, drawnSize, stillTimer;

  function report(change) {
    model.set("view", { ...model.get("view"), ...change });
    model.save_changes();
  }

  function listen() {
    const canSet = (values) => Object.keys(values).every((name) => model.get("offered").includes(name));
    followPointer(plot, ({ sets }) => model.send(sets), canSet);
    plot.on("plotly_relayout", (changes) => {
      const axes = Object.keys(changes).flatMap((key) => key.match(/^[xy]axis\d*/) ?? []);
      const ranges = Object.fromEntries(axes.map((axis) => [axis, [...plot.layout[axis].range]]));
      if (axes.length) report({ ranges: { ...model.get("view").ranges, ...ranges } });
    });
    plot.on("plotly_restyle", () => {
      report({ visible: plot.data.map((trace) => trace.visible ?? true) });
    });
  }

  function draw() {
    if (!el.offsetWidth || !figure.layout) return;
    const room = roomFor(el, ownHeight);
    if (drawnSize === JSON.stringify(room)) return;
    const isNew = !plot.on;
    drawnSize = JSON.stringify(room);
    paint(plot, figure, room);
    if (!isNew) return;
    listen();
    returnFromTheFoot(plot.closest(".teachkit-frame"));
  }

  async function storeStill() {
    const id = el.closest(".jp-OutputArea-child")?.nextElementSibling?.querySelector(".teachkit-still")?.dataset.widget;
    if (!figure.layout || !id) return;
    const image = await Plotly.toImage(JSON.parse(model.get("json")), { width: STILL_WIDTH, height: ownHeight });
    putInTheNotebook(painter.widget_manager.context?.model, id, image);
  }

  function load(stillDelay) {
    figure = JSON.parse(model.get("json"));
    ownHeight = figure.layout?.height ?? 450;
    drawnSize = null;
    draw();
    clearTimeout(stillTimer);
    stillTimer = setTimeout(storeStill, stillDelay);
  }

  await plotlyLoaded();
  model.set("view", {}); // a page that was reloaded has lost its zoom
  model.save_changes();
  load(100);
  plot.style.height ||= `${ownHeight}px`;
  const onChange = () => {
    const zoomWasReset = model.hasChanged("view") && !Object.keys(model.get("view")).length;
    if (model.hasChanged("json") || zoomWasReset) load(STILL_DELAY);
  };
  model.on("change", onChange);

  const observer = new ResizeObserver(() => requestAnimationFrame(draw));
  observer.observe(el);
  setTimeout(draw, 50); // a cell that is out of sight reports no size until it is scrolled to
  return () => {
    model.off("change", onChange);
    observer.disconnect();
    clearTimeout(stillTimer);
    figure = {};
    Plotly.purge(plot);
  };
}

export default { render };
