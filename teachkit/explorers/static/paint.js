// Draws a figure and follows the pointer over it. JupyterLab and the site both use this.

const NEAR = 16; // pixels: a tap this close to a target counts as on it
const SLIP = 8; // pixels: a finger that moves further than this is scrolling

// A figure from `arrange` has its own size, and is scaled as a whole. A reader's own figure takes the room's width.
function paint(plot, { data, layout }, room) {
  const isArranged = Boolean(layout.meta?.targets);
  const width = isArranged ? layout.width : room.width;
  const height = layout.height ?? 450;
  const scale = Math.min(room.width / width, room.height / height, room.scale);
  plot.style.cssText = `width: ${width}px; height: ${height}px; transform: scale(${scale}); transform-origin: 0 0`;
  plot.parentElement.style.cssText = `width: ${scale * width}px; height: ${scale * height}px; overflow: hidden`;
  const config = { displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]] };
  if (isArranged) Object.assign(config, { displayModeBar: false, doubleClick: false });
  return Plotly.react(plot, data, { ...layout, width, height }, config);
}

// The target under the pointer, and the values that a click there gives to controls.
function targetAt(plot, event) {
  const corner = plot.getBoundingClientRect();
  const scale = corner.width / plot.offsetWidth;
  const x = (event.clientX - corner.left) / scale;
  const y = (event.clientY - corner.top) / scale;
  const distance = ({ area: [left, top, width, height] }) =>
    Math.hypot(Math.max(left - x, 0, x - left - width), Math.max(top - y, 0, y - top - height));
  const near = (plot.layout?.meta?.targets ?? []).filter((target) => distance(target) * scale <= NEAR);
  const target = near.reverse().sort((one, other) => distance(one) - distance(other))[0];
  if (!target?.reads) return target;

  const [left, top, width, height] = target.area;
  const valueOn = (axis) => {
    const share = axis.startsWith("x") ? (x - left) / width : 1 - (y - top) / height;
    const [start, end] = plot.layout[axis].range;
    const value = start + Math.min(0.9999, Math.max(0.0001, share)) * (end - start);
    return plot.layout[axis].type === "log" ? 10 ** value : value;
  };
  const sets = Object.fromEntries(Object.entries(target.reads).map(([name, axis]) => [name, valueOn(axis)]));
  return { ...target, sets };
}

// Calls `set` with a target on a click or a tap, when a mouse is dragged over it, and, if the target asks for
// that, when a mouse points at it. `canSet` says whether the reader may move every control that it names.
function followPointer(plot, set, canSet) {
  let pressed, last;
  function act(target) {
    if (!target || !canSet(target.sets) || JSON.stringify(target.sets) === last) return;
    last = JSON.stringify(target.sets);
    set(target);
  }
  const listen = (name, listener) => plot.addEventListener(name, listener, { capture: true });
  listen("pointerdown", (event) => {
    pressed = event;
    last = null;
    if (event.pointerType === "mouse" && event.button === 0) act(targetAt(plot, event));
  });
  listen("pointerup", (event) => {
    const slip = pressed && Math.hypot(event.screenX - pressed.screenX, event.screenY - pressed.screenY);
    if (event.pointerType !== "mouse" && slip <= SLIP) act(targetAt(plot, event));
  });
  listen("pointermove", (event) => {
    if (event.pointerType !== "mouse") return;
    const target = targetAt(plot, event);
    plot.classList.toggle("teachkit-clickable", Boolean(target && canSet(target.sets)));
    if (target?.pointing || event.buttons === 1) act(target);
  });
  listen("pointerleave", () => (last = null));
}
