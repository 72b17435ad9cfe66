
// The views that say how good the model is, and why. This script comes last, and starts the page.

function drawn(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function chart(curve) {
  const x = (labels) => 50 + (410 * labels) / curve.at(-1).labels;
  const y = (percent) => 230 - 2.2 * percent;
  const at = (key) => curve.map((point) => `${x(point.labels)},${y(point[key])}`);
  const words = (left, top, text) => drawn("text", { x: left, y: top }, text);
  return [
    ...[0, 25, 50, 75, 100].flatMap((percent) => [
      drawn("path", { d: `M50 ${y(percent)}H460`, class: "grid" }),
      words(24, y(percent) + 4, `${percent}%`),
    ]),
    drawn("polygon", { points: [...at("low"), ...at("high").reverse()].join(" "), class: "band" }),
    drawn("polyline", { points: at("value").join(" "), class: "line" }),
    ...curve.flatMap(({ labels, value }) => [
      drawn("circle", { cx: x(labels), cy: y(value), r: 4, class: "line" }),
      words(x(labels), 248, `${labels}`),
    ]),
    words(255, 268, "labels spent"),
  ];
}

views.set("measure", {
  async enter() {
    tell("Fitting models to your earlier labels…");
    const { curve, verdict } = await ask("progress");
    element("verdict").textContent = verdict;
    element("curve").replaceChildren(...(curve.length ? chart(curve) : []));
    element("curve").toggleAttribute("hidden", !curve.length);
    tell();
  },
  show() {
    element("accuracy").textContent = accuracyInWords();
    element("auditing").disabled = !state.audit.length;
    return { note: "Every fourth image under Label is for the audit." };
  },
});

function explained(image) {
  const evidence = state.hasEvidence && state.hasModel ? [`evidence?id=${image.id}`] : [];
  const pictures = [source.picture(image, true), ...evidence].map((src) =>
    Object.assign(new Image(), { loading: "lazy", alt: "", src }));
  const label = image.label ? ["labelled ", tagged("b", isolated(image.label)), ", "] : [];
  const guess = image.guess ? ["taken for ", tagged("b", isolated(image.guess))] : [];
  return tagged("article", ...pictures, tagged("p", ...label, ...guess, tagged("small", image.path)));
}

function dot(image) {
  const number = state.classes.indexOf(image.label || image.guess);
  const fill = number < 0 ? "#8a909c" : `hsl(${(215 + 137.5 * number) % 360} 70% 45%)`;
  const [cx, cy] = [480 * image.at[0], 360 * image.at[1]];
  const made = drawn("circle", { cx, cy, fill, r: image.label ? 5 : 3.5, class: image.label && "labelled" });
  made.onpointerenter = () => element("pointed").replaceChildren(explained(image));
  return made;
}

views.set("understand", {
  async enter() {
    tell("Drawing the map…");
    const [mistakes, dots] = await Promise.all([ask("mistakes"), ask("map")]);
    element("mistakes").replaceChildren(...(mistakes.length ? mistakes.map(explained) : ["None so far."]));
    element("map").replaceChildren(...dots.reverse().map(dot));
    tell();
  },
  show: () => ({ note: "A wrong label can be changed under Review." }),
});

function askAbout(audit) {
  [isAuditing, upcoming] = [audit, null];
  if (audit) position = source.nextOpen(source.questions.length);
  openView("label");
}

element("train").onclick = () => attempt(() => change("finish", {}));
element("auditing").onclick = () => askAbout(true);
ask("state")
  .then((first) => (state = first), () => {})
  .then(() => {
    start();
    element("to-label").onclick = () => askAbout(false);
    poll();
  });
