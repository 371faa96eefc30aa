// Plotly looks for the point under the pointer at most every 50 ms, and its click reports the last point that it found.
// A click that follows a move more quickly than that would go to the wrong point, so it waits for the next look.
const HOVER_INTERVAL = 55; // milliseconds

function onPointClick(plot, action) {
  let movedAt = -Infinity;
  plot.addEventListener("mousemove", () => (movedAt = performance.now()), { capture: true });
  plot.on("plotly_click", () => {
    const wait = performance.now() - movedAt < 2 * HOVER_INTERVAL ? HOVER_INTERVAL : 0;
    setTimeout(() => plot._hoverdata?.length && action(plot._hoverdata[0]), wait);
  });
}
