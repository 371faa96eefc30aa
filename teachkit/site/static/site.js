// Shows the view that an explorer's controls ask for. Every view was drawn in Python: this only picks one.

const PLOTLY = document.currentScript.dataset.plotly;
const CONFIG = { displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]] };
const NARROW = 800; // pixels: in less than this, panels stand one under another
const WIDEST_PANEL = 560;
const REPLAY_INTERVAL = 450; // milliseconds
const STACKED = "On this screen, the panels that the text calls left, middle and right stand one under another.";
const SCROLLS = "Scroll the picture sideways to see all of it.";

class Explorer {
  constructor(section) {
    this.section = section;
    this.part = (selector) => section.querySelector(selector);
    this.controls = [...section.querySelectorAll("[data-labels]")].map((input) => new Control(input));
    this.opening = this.setting;
    this.clicks = JSON.parse(section.dataset.clicks);
    this.requests = 0;
    this.notice = "";
    this.listen();
  }

  get setting() {
    return this.controls.map((control) => control.index);
  }

  set setting(setting) {
    this.controls.forEach((control, place) => (control.index = setting[place]));
  }

  listen() {
    this.controls.forEach((control, place) => {
      control.input.addEventListener("input", () => this.choose(this.setting, place));
    });
    for (const button of this.section.querySelectorAll("[data-setting]")) {
      button.onclick = () => this.choose(JSON.parse(button.dataset.setting));
    }
    this.part(".replay")?.addEventListener("click", ({ target }) => this.replay(target.dataset.control));
    const fullScreen = this.part(".full-screen");
    fullScreen.hidden = !document.fullscreenEnabled;
    fullScreen.onclick = () => (document.fullscreenElement ? document.exitFullscreen() : this.section.requestFullscreen());
    for (const event of ["pointerenter", "focusin"]) this.section.addEventListener(event, () => this.prefetch());

    let width = this.section.clientWidth;
    new ResizeObserver(() => {
      if (this.requests && width !== this.section.clientWidth) this.show();
      width = this.section.clientWidth;
    }).observe(this.section);
    const showOnce = (entries) => entries.some((entry) => entry.isIntersecting) && !this.requests && this.show();
    new IntersectionObserver(showOnce, { rootMargin: "600px" }).observe(this.section);
  }

  // What the reader does. `held` is the index of the control that they moved.
  async choose(setting, held) {
    clearTimeout(this.replaying);
    this.setting = setting;
    this.notice = "";
    await this.show(held);
    clearTimeout(this.linking); // Safari refuses to change the address many times a second
    this.linking = setTimeout(() => history.replaceState(null, "", this.part(".link").hash), 300);
  }

  async replay(name, index = 0) {
    const place = this.controls.findIndex((control) => control.name === name);
    const shown = this.choose(this.setting.with(place, index), place);
    if (index + 1 < this.controls[place].labels.length) {
      this.replaying = setTimeout(() => this.replay(name, index + 1), REPLAY_INTERVAL);
    }
    await shown;
  }

  followLink(link) {
    const { setting, unknown } = readLink(link, this.controls, this.opening);
    this.setting = setting;
    this.notice = unknown.length ? `The link asks for ${unknown.join(" and ")}, which this page does not have.` : "";
    this.section.scrollIntoView({ behavior: "instant" });
    this.show();
  }

  // Only the latest request draws. Until it has, the old picture is marked as busy.
  async show(held) {
    const request = ++this.requests;
    this.section.ariaBusy = "true";
    try {
      const plotly = runPackedScript(PLOTLY);
      this.views ??= await loadIndex(this.section.dataset.index);
      if (request !== this.requests) return;
      const place = this.moveToNearestView(held);
      const [view] = await Promise.all([loadView(place, this.section.clientWidth < NARROW ? "narrow" : "wide"), plotly]);
      if (request !== this.requests) return;
      await this.draw(view);
    } catch (error) {
      if (request === this.requests) this.fail(error);
    }
    if (request !== this.requests) return;
    this.section.ariaBusy = "false";
    if (this.section.matches(":hover, :focus-within")) setTimeout(() => request === this.requests && this.prefetch(), 150);
  }

  moveToNearestView(held) {
    const asked = this.setting;
    const view = nearestView(this.views, asked, held);
    this.setting = view.setting.map((index, place) => (index === UNUSED ? asked[place] : index));
    this.controls.forEach((control, place) => (control.input.disabled = view.setting[place] === UNUSED));
    const moved = this.controls.filter((control, place) => control.index !== asked[place]);
    if (moved.length) {
      const moves = moved.map((control) => `${control.description} to ${control.label}`).join(", ");
      this.notice = `This page does not hold that combination. To show the nearest one, it has set ${moves}.`;
    }
    this.part(".link").hash = linkTo(this.section.id, this.controls, this.opening);
    return view;
  }

  // Fetches the views that are one move away, so that a slow host answers at once too.
  prefetch() {
    if (!this.views) return;
    this.controls.forEach((control, place) => {
      for (const index of [control.index - 1, control.index + 1]) {
        if (index in control.labels) linesOf(nearestView(this.views, this.setting.with(place, index), place).pack);
      }
    });
  }

  async draw({ title, stamp, figures }) {
    const pictures = this.part(".pictures");
    const room = pictures.clientWidth;
    while (pictures.children.length > figures.length) {
      Plotly.purge(pictures.lastChild.firstChild);
      pictures.lastChild.remove();
    }
    while (pictures.children.length < figures.length) pictures.insertAdjacentHTML("beforeend", "<div><div></div></div>");

    const isNarrow = this.section.clientWidth < NARROW;
    const drawn = figures.map(async ({ data, layout, least_width = 0 }, place) => {
      const plot = pictures.children[place].firstChild;
      const isNew = !plot.on;
      layout.width = Math.max(least_width, isNarrow && !least_width ? Math.min(room, WIDEST_PANEL) : room);
      if (document.fullscreenElement === this.section && !isNarrow) layout.height = innerHeight - pictures.offsetTop - 60;
      plot.parentElement.classList.toggle("scrolls", layout.width > room);
      plot.style.cssText = `width: ${layout.width}px; height: ${layout.height ?? 450}px`;
      await Plotly.react(plot, data, layout, { ...CONFIG, displayModeBar: isNarrow ? false : "hover" });
      if (isNew && this.clicks) onPointClick(plot, (point) => this.click(point));
    });
    const hints = [figures.length > 1 && STACKED, pictures.querySelector(".scrolls") && SCROLLS].filter(Boolean);
    pictures.style.minHeight = "";
    this.part(".title").innerHTML = title; // view.py has escaped both
    this.part("figcaption").innerHTML = [stamp, ...hints].join("<br>");
    this.part(".notice").textContent = this.notice;
    await Promise.all(drawn);
  }

  fail(error) {
    this.part(".pictures").replaceChildren();
    this.part(".title").textContent = "";
    this.part("figcaption").textContent = "";
    this.part(".notice").textContent = `There is no picture: ${error.message}.`;
  }

  click(point) {
    const { control: name, coordinate, traces } = this.clicks;
    if (!new RegExp(traces).test(point.data.name ?? "")) return;
    const place = this.controls.findIndex((control) => control.name === name);
    this.choose(this.setting.with(place, this.controls[place].nearestTo(parseFloat(point[coordinate]))), place);
  }
}

addEventListener("DOMContentLoaded", () => {
  const explorers = [...document.querySelectorAll(".teachkit-explorer")].map((section) => new Explorer(section));
  const followLink = () => {
    const [id] = location.hash.slice(1).split("&");
    explorers.find((explorer) => explorer.section.id === id)?.followLink(location.hash);
  };
  addEventListener("hashchange", followLink);
  followLink();
});
