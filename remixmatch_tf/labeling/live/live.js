
// The source of the live page. A change counts only once the server has it on disk.

const AUDIT_EVERY = 4;
const ENOUGH_AUDIT = 100;
const POLL_MS = 700;

let state = { classes: [], questions: [], audit: [], answered: 0, total: 0 };
let upcoming = null; // chosen one image ahead, so that its picture has loaded when it is due
let isAuditing = false;
let changes = 0;

async function ask(route, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(route, body && { method: "POST", headers, body: JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("The server has stopped. Start it again.")));
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `The server said ${response.statusText}.`);
  return answer;
}

async function change(route, body) {
  changes++;
  state = await ask(route, body);
  const changed = new Map(state.changed?.map((image) => [image.id, image]));
  for (const image of [...source.questions, ...review.images]) {
    const { label, role } = changed.get(image.id) ?? image;
    Object.assign(image, { label, role: role || (image.isAudit ? "audit" : "") });
  }
  if (changed.has(upcoming?.id)) upcoming = null;
  showState();
  return [...changed.keys()];
}

function pickNext() {
  const passed = new Set(source.questions.slice(-5).map(({ id }) => id));
  const [audit, pick] = [state.audit, state.questions].map((all) => all.find((x) => !passed.has(x.id)));
  const isDue = state.hasModel && source.questions.length % AUDIT_EVERY === AUDIT_EVERY - 1;
  const wantsAudit = isAuditing || (isDue && (state.accuracy?.images ?? 0) < ENOUGH_AUDIT);
  const image = wantsAudit ? audit ?? pick : pick ?? audit;
  return image && { ...image, isAudit: image === audit };
}

function addQuestion() {
  const image = upcoming ?? pickNext();
  if (!image) return;
  source.questions.push(image);
  upcoming = pickNext();
  if (upcoming) new Image().src = source.picture(upcoming, false);
}

const source = {
  questions: [],
  classes: () => state.classes,
  canUndo: () => state.canUndo,
  picture: (image, isSmall) => `picture?id=${image.id}&small=${isSmall}`,
  answered: () => ask("review"),
  split: (name) => ask(`split?name=${encodeURIComponent(name)}`),
  async answer(images, answer) {
    const seen = images.map(({ label }) => label);
    await change("answer", { ids: images.map(({ id }) => id), seen, ...answer });
    if (state.isOutdated) throw new Error("It has been answered elsewhere meanwhile. Look again.");
  },
  rename: (old, name) => change("rename", { old, new: name }),
  async undo() {
    const ids = await change("undo", {});
    const isNew = ids.length === 1 && !source.questions.some(({ id }) => id === ids[0]);
    if (isNew) source.questions.push(state.changed[0]); // it was answered before a reload
    return ids;
  },
  nextOpen(from) {
    const count = source.questions.length;
    const found = source.questions.findIndex((image, place) => place >= from && !isAnswered(image));
    if (found < 0) addQuestion();
    return found < 0 ? count : found;
  },
  onward: (from) => (from + 1 < source.questions.length ? from + 1 : source.nextOpen(from + 1)),
  progress: () => ({
    words: `${state.answered.toLocaleString("en")} of ${state.total.toLocaleString("en")}`,
    share: state.doing ? state.read : state.answered / (state.total || 1),
  }),
  end: () => openView("finish"),
};

function accuracyInWords() {
  const { value, low, high, images } = state.accuracy ?? {};
  if (!images) {
    return state.audit.length ? "Accuracy is not measured yet. That takes ten audit images."
      : "There are too few images to measure accuracy on.";
  }
  const range = `very likely ${low.toFixed(0)} to ${high.toFixed(0)}%`;
  const skipped = state.skippedAudits ? ` That leaves out ${state.skippedAudits} that you skipped.` : "";
  return `Right on ${value.toFixed(0)}% of ${images} audit images (${range}).${skipped}`;
}

function showState() {
  element("live").textContent = [state.doing && `${state.doing}…`, accuracyInWords()].join(" ");
  element("trouble").textContent = state.trouble;
  element("progress").value = source.progress().share;
  if (view === "finish") views.get(view).show();
}

async function poll() {
  const before = changes;
  try {
    const fresh = await ask("state");
    if (before === changes && !isBusy) {
      const isNews = JSON.stringify(fresh.classes) !== JSON.stringify(state.classes);
      state = fresh;
      showState();
      if (isNews) show();
    }
  } catch (error) {
    element("trouble").textContent = error.message;
  }
  setTimeout(poll, POLL_MS);
}

// Confirming a screenful of one class's guesses

const screenful = { name: "", images: [], wrong: new Set() };
const takenOut = new Set(); // they wait under Label, and must not be offered in a screenful again

async function fill(name) {
  const found = name ? await ask(`screenful?name=${encodeURIComponent(name)}`) : [];
  const images = found.filter(({ id }) => !takenOut.has(id));
  Object.assign(screenful, { name, images, wrong: new Set() });
  element("screenful").replaceChildren(...images.map((image) => tile(image, screenful.wrong, "eager")));
}

async function refill(error) {
  if (state.isOutdated) await fill(screenful.name);
  throw error;
}

const confirmed = () => screenful.images.filter((image) => !screenful.wrong.has(image.id));

views.set("confirm", {
  enter: () => fill(state.classes.includes(screenful.name) ? screenful.name : state.classes[0]),
  choose: (name) => attempt(() => fill(name)),
  accept: () =>
    attempt(async () => {
      const { name, images, wrong } = screenful;
      const count = confirmed().length;
      if (count) await source.answer(confirmed(), { label: name, role: "" }).catch(refill);
      for (const id of wrong) takenOut.add(id);
      // The model is wrong about those that were taken out, so they are the best ones to label.
      const asked = new Set(source.questions.slice(position).map(({ id }) => id));
      const rest = images.filter(({ id }) => wrong.has(id) && !asked.has(id));
      source.questions.splice(position, 0, ...rest.map((image) => ({ ...image, guess: "" })));
      tell(`${counted(count, "image")}: `, isolated(name), rest.length ? `. ${rest.length} wait under Label.` : ".");
      await fill(state.classes[(state.classes.indexOf(name) + 1) % state.classes.length]);
    }),
  show() {
    const { name, images } = screenful;
    element("confirm-title").replaceChildren(
      ...(images.length ? ["Take out what is not ", isolated(name)] : ["No open image is taken for this class"]),
    );
    const offer = [images.length ? `These ${confirmed().length} are` : "Go on from", name];
    return name ? { offer, marked: { label: name } } : {};
  },
});

views.set("finish", {
  show() {
    const { isRunning, command, log, serve } = state.training ?? {};
    element("train").disabled = isRunning;
    element("training").hidden = !command;
    element("trained").hidden = !serve;
    for (const [id, text] of [["command", command], ["log", log], ["serve", serve]]) {
      if (element(id).textContent !== text) element(id).textContent = text; // or a selection is lost
    }
    return { note: "You can go on labelling afterwards." };
  },
});
