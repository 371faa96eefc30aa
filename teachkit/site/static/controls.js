// An explorer's controls. A setting is a list that holds, for each control, the index of its value.

const UNUSED = -1; // in a view's setting: the control does nothing in that view

class Control {
  constructor(input) {
    this.input = input;
    this.name = input.name;
    this.labels = JSON.parse(input.dataset.labels);
    this.values = JSON.parse(input.dataset.values); // null, if the reader cannot move it
    this.held = this.labels.map(() => true);
  }

  get index() {
    return Number(this.input.type === "checkbox" ? this.input.checked : this.input.value);
  }

  set index(index) {
    if (this.input.type === "checkbox") this.input.checked = index === 1;
    else this.input.value = index;
    if (this.input.type !== "range") return;
    this.input.closest("label").querySelector("output").textContent = this.label;
    this.input.setAttribute("aria-valuetext", this.label);
  }

  get label() {
    return this.labels[this.index];
  }

  // Greys out each value that the page does not hold, given the other controls.
  offer(held, isUnused) {
    this.held = held;
    this.input.disabled = isUnused || held.filter(Boolean).length < 2;
    const label = this.input.closest("label");
    label.classList.toggle("partly", !isUnused && held.includes(false));
    label.querySelectorAll("option, .stops i").forEach((mark, index) => mark.toggleAttribute("disabled", !held[index]));
  }

  // Where a slider stops that has moved from the index `from`. A key steps over the grey values, and a drag stays on
  // the nearest one that is held.
  stop(from, byKey) {
    const held = [...this.held.keys()].filter((index) => this.held[index]);
    const onward = held.filter((index) => (index - from) * (this.index - from) > 0);
    return closest(byKey ? onward : held, (index) => index - this.index) ?? from;
  }

  // The index that a click gives it: that of the very value, or for a place on an axis that of the nearest number.
  clicked(value, isOnAnAxis) {
    if (!isOnAnAxis) return this.values.findIndex((each) => JSON.stringify(each) === JSON.stringify(value));
    return closest([...this.values.keys()], (index) => this.values[index] - value);
  }
}

function closest(indices, distance) {
  return indices.toSorted((one, other) => Math.abs(distance(one)) - Math.abs(distance(other)))[0];
}

function fits(view, setting, except) {
  return view.setting.every((index, place) => index === setting[place] || index === UNUSED || place === except);
}

// The view with this setting, if the page holds one.
function viewWith(views, setting) {
  return views.find((view) => fits(view, setting));
}

// For each value of the control at `place`, whether the page holds a view in which only that control has moved.
function heldValues(views, setting, place, count) {
  const held = new Set(views.filter((view) => fits(view, setting, place)).map((view) => view.setting[place]));
  return Array.from({ length: count }, (_, index) => held.has(index) || held.has(UNUSED));
}

// A link is the explorer's id and then name=value for each control that has moved, all joined by "&".
function linkTo(id, controls, opening) {
  const moved = controls.filter((control, place) => control.index !== opening[place]);
  const pairs = new URLSearchParams(moved.map((control) => [control.name, control.label]));
  return moved.length ? `#${id}&${pairs}` : `#${id}`;
}

// The setting that a link asks for, and the parts of it that the controls do not offer.
function readLink(link, controls, opening) {
  const setting = [...opening];
  const unknown = [];
  for (const [name, label] of [...new URLSearchParams(link.slice(1))].slice(1)) {
    const place = controls.findIndex((control) => control.name === name);
    const index = controls[place]?.labels.indexOf(label) ?? -1;
    if (index < 0) unknown.push(`${name}=${label}`);
    else setting[place] = index;
  }
  return { setting, unknown };
}
