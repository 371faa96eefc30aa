// The faults in a drawn plotly figure: text that leaves the picture, that overprints other text, or that is too small.
(plot) => {
  const edge = plot.querySelector(".main-svg").getBoundingClientRect();
  const texts = [...plot.querySelectorAll("svg text")]
    .filter((text) => text.textContent.trim() && !text.closest(".hoverlayer") && text.checkVisibility({ opacityProperty: true }))
    .map((text) => {
      const matrix = text.getScreenCTM();
      const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(matrix.a, matrix.b);
      const slanted = Math.abs(matrix.a * matrix.b) > 0.01;
      return { words: text.textContent, box: text.getBoundingClientRect(), size, slanted };
    })
    .filter(({ box }) => box.width);
  const faults = [];
  texts.forEach(({ words, box, size, slanted }, index) => {
    const beyond = Math.max(edge.left - box.left, box.right - edge.right, edge.top - box.top, box.bottom - edge.bottom);
    if (beyond > 1) faults.push(`cut: ${words}`);
    if (size < 7.5) faults.push(`too small: ${words}`);
    for (const other of texts.slice(0, index)) {
      if (slanted && other.slanted) continue; // their boxes overlap although their letters do not
      const across = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
      const down = Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top);
      if (across > 1 && down > 3) faults.push(`overprinted: ${other.words} / ${words}`);
    }
  });
  return faults;
}
