// Runs for each notebook that holds explorers.

// After a reload, JupyterLab waits two seconds for each widget. If the page is busy just then, it reports that the
// widget was not found, although it has arrived. This shows such widgets after all.
async function revive(manager) {
  for (const still of document.querySelectorAll(".teachkit-still[data-widget]")) {
    const output = still.closest(".jp-OutputArea-child")?.previousElementSibling?.querySelector(".jp-OutputArea-output");
    if (!output?.textContent.includes("model not found") || !manager.has_model(still.dataset.widget)) continue;
    output.textContent = "";
    const { luminoWidget } = await manager.create_view(await manager.get_model(still.dataset.widget));
    luminoWidget.constructor.attach(luminoWidget, output);
  }
}

export default {
  initialize({ model }) {
    const timer = setInterval(() => revive(model.widget_manager), 1000);
    return () => clearInterval(timer);
  },
  render() {},
};
