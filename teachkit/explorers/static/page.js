// Runs once for each page, after plotly.js has loaded.

dispatchEvent(new Event("teachkit-plotly"));

// A browser goes to full screen only from within a click, so Python cannot ask for it.
addEventListener("click", ({ target }) => {
  const frame = target.closest?.(".teachkit-full-screen")?.closest(".teachkit-frame");
  if (!frame) return;
  if (document.fullscreenElement) document.exitFullscreen();
  else frame.requestFullscreen();
});

// A slider's readout accepts typing, and would then show a value that the slider does not have.
addEventListener("beforeinput", (event) => {
  if (event.target.closest?.(".teachkit-frame .widget-readout")) event.preventDefault();
});
