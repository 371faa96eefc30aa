// An explorer's controls. A setting is a list that holds, for each control, the index of its value.

const UNUSED = -1; // in a view's setting: the control does nothing in that view

class Control {
  constructor(input) {
    this.input = input;
    this.name = input.name;
    this.labels = JSON.parse(input.dataset.labels);
    this.description = input.closest("label").querySelector("span").textContent;
  }

  get index() {
    return Number(this.input.type === "checkbox" ? this.input.checked : this.input.value);
  }

  set index(index) {
    if (this.input.type === "checkbox") this.input.checked = index === 1;
    else this.input.value = index;
    if (this.input.type !== "range") return;
    this.input.nextElementSibling.textContent = this.label;
    this.input.setAttribute("aria-valuetext", this.label);
  }

  get label() {
    return this.labels[this.index];
  }

  // The index of the number that is nearest to this one.
  nearestTo(number) {
    const distances = this.labels.map((label) => Math.abs(label - number));
    return distances.indexOf(Math.min(...distances));
  }
}

// The view with this setting. If there is none, it is the view that moves the fewest controls, by the least, and that
// leaves the control at index `held` where it is.
function nearestView(views, setting, held) {
  let nearest;
  let least = Infinity;
  for (const view of views) {
    let distance = 0;
    for (let control = 0; control < setting.length; control++) {
      const index = view.setting[control];
      if (index === UNUSED || index === setting[control]) continue;
      distance += (control === held ? 1e6 : 1000) + Math.abs(index - setting[control]);
    }
    if (distance < least) [nearest, least] = [view, distance];
    if (least === 0) break;
  }
  return nearest;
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
