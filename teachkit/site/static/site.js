// Shows the view that an explorer's controls ask for. Every view was drawn in Python: this only picks one.

const PLOTLY = document.currentScript.dataset.plotly;
const DARK = JSON.parse(document.currentScript.dataset.dark); // what to replace in a figure, for a dark page
const NARROW = 720; // pixels: in less than this, panels stand one under another
const PHONE = 370; // pixels, of a narrow figure. One that is wider scrolls sideways.
const REPLAY_INTERVAL = 450; // milliseconds
const SCROLLS = "Scroll the picture sideways to see all of it.";
const GREYED = "Grey values are not stored on this page with the other controls as they are. The notebook has them all.";
const NOT_HELD = "This page does not hold that view. The notebook can draw it.";

class Explorer {
  constructor(section) {
    this.section = section;
    this.part = (selector) => section.querySelector(selector);
    this.plot = this.part(".picture > div > div");
    this.controls = [...section.querySelectorAll("[data-labels]")].map((input) => new Control(input));
    this.opening = this.controls.map((control) => control.index);
    this.setting = this.opening;
    this.requests = 0;
    this.listen();
  }

  listen() {
    this.controls.forEach((control, place) => {
      let byKey = false;
      control.input.addEventListener("keydown", () => (byKey = true));
      control.input.addEventListener("pointerdown", () => (byKey = false));
      control.input.addEventListener("input", () => {
        this.choose(this.setting.with(place, control.stop(this.setting[place], byKey)));
      });
    });
    for (const button of this.section.querySelectorAll("[data-setting]")) {
      button.onclick = () => this.choose(JSON.parse(button.dataset.setting));
    }
    this.part(".replay")?.addEventListener("click", ({ target }) => this.replay(target.dataset.control));
    this.part(".link").onclick = () => this.copyLink();
    const fullScreen = this.part(".full-screen");
    fullScreen.hidden = !document.fullscreenEnabled;
    fullScreen.onclick = () => (document.fullscreenElement ? document.exitFullscreen() : this.section.requestFullscreen());
    const isOffered = (name) => this.controls.some((control) => control.values && control.name === name);
    const canSet = (values) => Object.keys(values).every(isOffered);
    followPointer(this.plot, (target) => this.click(target), canSet);
    for (const event of ["pointerenter", "focusin"]) this.section.addEventListener(event, () => this.prefetch());

    let width = this.section.clientWidth;
    new ResizeObserver(() => {
      if (width !== this.section.clientWidth) this.refresh();
      width = this.section.clientWidth;
    }).observe(this.section);
    const showOnce = (entries) => entries.some((entry) => entry.isIntersecting) && !this.requests && this.show();
    new IntersectionObserver(showOnce, { rootMargin: "600px" }).observe(this.section);
  }

  refresh() {
    if (this.requests) this.show();
  }

  say(notice) {
    this.part(".notice").textContent = notice;
  }

  // What the reader does. A view that the page does not hold moves nothing.
  choose(setting) {
    clearTimeout(this.replaying);
    const isHeld = !setting.includes(-1) && (!this.views || viewWith(this.views, setting));
    this.say(isHeld ? "" : NOT_HELD);
    if (isHeld) this.setting = setting;
    this.show();
    clearTimeout(this.linking); // Safari refuses to change the address many times a second
    this.linking = setTimeout(() => history.replaceState(null, "", this.link), 300);
  }

  click({ sets, reads }) {
    const moved = (control) => control.values && control.name in sets;
    const index = (control, place) => (moved(control) ? control.clicked(sets[control.name], reads) : this.setting[place]);
    this.choose(this.controls.map(index));
  }

  replay(name, index = 0) {
    const place = this.controls.findIndex((control) => control.name === name);
    this.choose(this.setting.with(place, index));
    if (index + 1 < this.controls[place].labels.length) {
      this.replaying = setTimeout(() => this.replay(name, index + 1), REPLAY_INTERVAL);
    }
  }

  get link() {
    return linkTo(this.section.id, this.controls, this.opening);
  }

  async copyLink() {
    const address = new URL(this.link, location).href;
    try {
      await navigator.clipboard.writeText(address);
      this.say("The link to this view has been copied.");
    } catch {
      this.say(`The browser would not copy the link. It is ${address}`);
    }
  }

  followLink(link) {
    const { setting, unknown } = readLink(link, this.controls, this.opening);
    this.setting = setting;
    this.say(unknown.length ? `The link asks for ${unknown.join(" and ")}, which this page does not have.` : "");
    this.section.scrollIntoView({ behavior: "instant" });
    this.show();
  }

  // Only the latest request draws. Until it has, the old picture is marked as busy.
  async show() {
    const request = ++this.requests;
    this.section.ariaBusy = "true";
    this.setControls();
    try {
      const loading = loadPlotly(PLOTLY);
      if (!this.views) {
        this.views = await loadIndex(this.section.dataset.index);
        this.setControls();
      }
      const width = this.section.clientWidth < NARROW ? "narrow" : "wide";
      const spellings = getComputedStyle(document.body).colorScheme === "dark" ? DARK : {};
      const [view] = await Promise.all([loadView(viewWith(this.views, this.setting), width, spellings), loading]);
      if (request === this.requests) await this.draw(view, width);
    } catch (error) {
      if (request === this.requests) this.fail(error);
    }
    if (request !== this.requests) return;
    this.section.ariaBusy = "false";
    if (this.section.matches(":hover, :focus-within")) setTimeout(() => request === this.requests && this.prefetch(), 150);
  }

  setControls() {
    if (this.views && !viewWith(this.views, this.setting)) {
      this.setting = this.opening; // only a link can ask for this
      this.say(`${NOT_HELD} This is the opening view.`);
    }
    this.controls.forEach((control, place) => (control.index = this.setting[place]));
    if (!this.views) return;
    const view = viewWith(this.views, this.setting);
    this.controls.forEach((control, place) => {
      control.offer(heldValues(this.views, this.setting, place, control.labels.length), view.setting[place] === UNUSED);
    });
  }

  // Fetches the views that are one move away, so that a slow host answers at once too.
  prefetch() {
    this.setting.forEach((index, place) => {
      for (const step of [-1, 1]) {
        const view = viewWith(this.views ?? [], this.setting.with(place, index + step));
        if (view) linesOf(view.pack);
      }
    });
  }

  async draw({ title = "", subtitle = "", stamp = "", figure }, width) {
    const picture = this.part(".picture");
    const room = { width: picture.offsetWidth, height: Infinity, scale: 1.3 };
    const scrolls = width === "narrow" && figure.layout.width > Math.max(PHONE, room.width);
    if (scrolls) room.width = figure.layout.width;
    if (document.fullscreenElement === this.section && width === "wide") {
      Object.assign(room, { height: innerHeight - picture.offsetTop - 60, scale: Infinity });
    }
    picture.classList.toggle("scrolls", scrolls);
    const hints = [scrolls && SCROLLS, this.part(".partly:not([hidden])") && GREYED];
    this.part(".title").innerHTML = title; // packs.py has escaped all three
    this.part(".subtitle").innerHTML = subtitle;
    this.part("figcaption").innerHTML = [stamp, ...hints].filter(Boolean).join("<br>");
    if (this.part(".retry")) this.say("");
    await paint(this.plot, figure, room);
  }

  fail(error) {
    globalThis.Plotly?.purge(this.plot);
    for (const words of [".title", ".subtitle", "figcaption"]) this.part(words).textContent = "";
    this.say(`There is no picture: ${error.message}. `);
    const retry = { className: "retry", textContent: "Try again", onclick: () => this.show() };
    this.part(".notice").append(Object.assign(document.createElement("button"), retry));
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

  const followTheme = () => explorers.forEach((explorer) => explorer.refresh());
  new MutationObserver(followTheme).observe(document.body, { attributeFilter: ["data-theme"] });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", followTheme);
});
