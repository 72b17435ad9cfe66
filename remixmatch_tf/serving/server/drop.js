"use strict";

const tagged = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });

function described({ error, label, probabilities }) {
  if (error) return [tagged("h2", "No answer"), tagged("p", error)];
  const likeliest = Object.entries(probabilities).sort((a, b) => b[1] - a[1]).slice(0, 3);
  return [
    tagged("h2", label ?? "No label: it is unlike the model's own images"),
    ...likeliest.map(([name, share]) => tagged("p", `${Math.round(100 * share)}% ${name}`)),
  ];
}

async function classify(file) {
  const [card, picture, words] = ["article", "img", "div"].map((tag) => tagged(tag, ""));
  Object.assign(picture, { src: URL.createObjectURL(file), alt: "" });
  card.append(picture, words);
  document.getElementById("results").prepend(card);
  const answer = await fetch("predict", { method: "POST", body: file })
    .then((response) => response.json())
    .catch(() => ({ error: "The server has stopped, or the file is too large." }));
  words.append(...described(answer), tagged("small", file.name));
}

document.getElementById("files").onchange = (event) => [...event.target.files].forEach(classify);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  [...event.dataTransfer.files].forEach(classify);
};
