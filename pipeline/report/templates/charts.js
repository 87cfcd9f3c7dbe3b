// Unpacks Plotly, then draws one chart at a time so that the page answers meanwhile.
(async () => {
  const text = atob(document.getElementById("plotly").textContent);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(stream).text();
  document.head.append(script);
  for (const target of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(target.nextElementSibling.textContent);
    await Plotly.newPlot(target, data, layout, { displayModeBar: false, responsive: true });
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "all";
})();
