
// The view of every answer, in which classes are renamed, merged, removed and split.

const PAGEFUL = 24;

/** A picture that a click selects. `selected` is the set of their ids. */
function tile(image, selected, loading, caption = "") {
  const address = source.picture(image, true);
  const picture = Object.assign(new Image(), { loading, alt: image.path });
  const made = button(null, address ? Object.assign(picture, { src: address }) : image.path);
  made.onclick = () => {
    made.ariaPressed = !selected.delete(image.id) && Boolean(selected.add(image.id));
    show();
  };
  if (caption) made.append(tagged("small", caption));
  return Object.assign(made, { title: image.path, ariaPressed: selected.has(image.id) });
}

const review = { images: [], selected: new Set(), shown: new Map() };

function rename(old, name) {
  const isMerger = name !== old && source.classes().includes(name);
  attempt(async () => {
    await source.rename(old, name);
    const done = !name ? ["Removed ", isolated(old), ". Its images are open again."]
      : [isolated(old), isMerger ? " has joined " : " is now ", isolated(name), "."];
    tell(...done, " Undo takes that back.");
    await views.get("review").enter();
  });
}

function classTools(name) {
  const retype = (mode, words) => () => {
    startTyping(mode, "", (other) => rename(name, other));
    typing.renamed = name;
    tell(words, isolated(name), ".");
  };
  const split = async () => {
    await attempt(async () => {
      review.selected = new Set(await source.split(name));
      review.shown.set(name, Infinity);
      showGroups();
      tell("Select the images to split off. Then type their new class.");
    });
  };
  return [
    button(retype("add", "Type the new name of "), "Rename"),
    button(retype("find", "Choose the class that takes in "), "Merge"),
    button(split, "Split"),
    button(() => rename(name, ""), "Remove"),
  ];
}

function showGroups() {
  const group = (key, title, images, tools) => {
    const most = review.shown.get(key) ?? PAGEFUL;
    const caption = (x) => (x.suspicion ? `looks like ${x.suspicion}` : x.role === "audit" ? "audit" : "");
    const tiles = tagged("div", ...images.slice(0, most).map((x) => tile(x, review.selected, "lazy", caption(x))));
    tiles.className = "tiles";
    const more = () => review.shown.set(key, most + 4 * PAGEFUL) && showGroups();
    if (images.length > most) tiles.append(button(more, `${images.length - most} more`));
    const heading = tagged("h2", isolated(title), ` · ${images.length}`);
    return tagged("article", tagged("div", heading, ...tools), tiles);
  };
  const own = (test) => review.images.filter(test);
  element("review-view").replaceChildren(
    ...source.classes().map((x) => group(x, x, own((image) => image.label === x), classTools(x))),
    ...[OTHER, SKIP].map((x) => group(x, wordsFor(x), own((image) => image.role === x.role), [])),
  );
}

views.set("review", {
  async enter() {
    review.images = await source.answered();
    review.selected = new Set();
    showGroups();
  },
  targets: () => review.images.filter((image) => review.selected.has(image.id)),
  answered: () => views.get("review").enter(),
  show: () => ({
    note: review.selected.size
      ? `Choose a class for ${counted(review.selected.size, "image")}, or type a new one.`
      : "Select the pictures whose answer is wrong.",
  }),
});
