const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((each) => [each.id, each]));
const canvas = document.querySelector("canvas");
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

// Each status has a title. One with a reason takes the picture's place.
const STATUSES = {
  denoised: ["Denoised"],
  passed_through: ["NOT DENOISED"],
  bypassed: ["NOT DENOISED (bypass)"],
  no_signal: ["NO SIGNAL", "The source is lost or silent. The program is waiting for it."],
  connecting: ["CONNECTING", "Waiting for a picture."],
  slow: ["SLOW LINK", "The program is running, but its pictures arrive too late to show."],
  unreachable: ["NOT CONNECTED", "The program is not running, or the network is down."],
  stopped: ["STOPPED", "The program has stopped."],
  finished: ["END OF VIDEO", "The source has played to its end."],
  locked: ["TOKEN NEEDED", "Type the token."],
};
const LATE_MS = 1000; // a live picture that takes longer than this is not shown
const MOST_SHRINK = 16;
const GOOD_CONTRAST = 32; // levels, for the view of what was removed

let link = "connecting"; // "open", or the status that says why the program cannot be used
let shown = null; // the picture on the canvas, unless it is out of date
let held = null; // the number of the frame that is held
let shrink = 1, quickPictures = 0, isLate = false;
let drawnAt = [];

// ---- The token

function useToken(text) {
  // A browser throws an error for a header that is not ASCII, so such a token is never stored.
  const isPossible = /^[!-~]+$/.test(text);
  sessionStorage.token = isPossible ? text : "";
  ui.refusal.textContent = isPossible ? "" : "That token is wrong. It can have only ASCII characters, and no spaces.";
}

// A fragment is never sent to a server, so a link may carry the token there.
function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  const text = location.hash.slice("#token=".length);
  useToken(new URLSearchParams(`token=${text.replace(/[+&]/g, encodeURIComponent)}`).get("token"));
  history.replaceState(null, "", location.pathname);
}
takeTokenFromLink();
addEventListener("hashchange", takeTokenFromLink);
ui.login.onsubmit = (event) => {
  event.preventDefault();
  useToken(ui.token.value.trim());
  ui.token.value = "";
  wake();
};

async function ask(path, milliseconds, options) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${sessionStorage.token ?? ""}` };
  return fetch(path, { ...options, headers, signal: AbortSignal.timeout(milliseconds) });
}

// ---- What is on the screen

function update() {
  const name = link !== "open" ? link : shown?.status ?? (isLate ? "slow" : "connecting");
  const [title, reason] = STATUSES[name];
  const isHeld = held !== null, isDenoised = name === "denoised", isRemoved = isDenoised && shown.view === "removed";
  const text = isHeld && !reason ? `HELD: ${title}` : title;
  if (ui.status.textContent !== text) ui.status.textContent = text;
  ui.status.className = isHeld ? "held" : name;
  [ui.headline.textContent, ui.reason.textContent] = [title, reason ?? ""];
  ui.stage.hidden = Boolean(reason);
  ui.lost.hidden = !reason || name === "locked";
  if (ui.login.hidden === (name === "locked")) {
    ui.login.hidden = name !== "locked";
    ui.token.focus();
  }

  ui.held.hidden = !isHeld;
  ui.reduced.hidden = !(shown?.shrink > 1);
  ui.legend.hidden = !isRemoved;
  if (isRemoved) {
    const limit = +(128 / shown.gain).toFixed(1);
    ui.scale.textContent = `Input minus result, x${shown.gain}. Grey is 0; black and white are \u00b1${limit} levels. ` +
      `Removed: ${shown.removed} levels of 255 (RMS).`;
  }
  ui.hold.textContent = isHeld ? "Go live" : "Hold";
  ui.hold.ariaPressed = isHeld;

  // A control that would have no visible effect is disabled.
  ui.viewing.disabled = Boolean(reason);
  ui.removed.disabled = !isDenoised;
  ui.split.disabled = !isDenoised || ui.removed.checked;
  ui.gain.disabled = !isDenoised || !ui.removed.checked;
  ui.steering.disabled = link !== "open" || isHeld;
  for (const each of [ui.strength, ui.separate, ui.temporal, ui.region]) each.disabled = ui.bypass.checked;
  ui.chroma.disabled = ui.bypass.checked || !ui.separate.checked;
  if (!reason) layOut(isDenoised && !isRemoved);
}

function layOut(hasDivider) {
  const { scroller, sheet } = ui, [width, height] = shown.size;
  const isMagnified = ui.zoom.value !== "fit";
  // At 1:1, one pixel of the frame is one pixel of the screen, whatever the screen's own scale.
  const scale = isMagnified ? ui.zoom.value / devicePixelRatio : Math.min(ui.stage.clientWidth / width, ui.stage.clientHeight / height);
  if (sheet.dataset.layout !== `${scale} ${shown.size}`) {
    const middle = (start, length, whole) => (start + length / 2) / whole;
    const across = middle(scroller.scrollLeft, scroller.clientWidth, scroller.scrollWidth);
    const down = middle(scroller.scrollTop, scroller.clientHeight, scroller.scrollHeight);
    sheet.dataset.layout = `${scale} ${shown.size}`;
    [sheet.style.width, sheet.style.height] = [`${scale * width}px`, `${scale * height}px`];
    scroller.scrollTo(across * scroller.scrollWidth - scroller.clientWidth / 2, down * scroller.scrollHeight - scroller.clientHeight / 2);
  }
  scroller.style.overflow = isMagnified ? "auto" : "hidden";
  sheet.classList.toggle("magnified", isMagnified);

  ui.divider.hidden = !hasDivider;
  ui.divider.style.left = `${100 * shown.split}%`;
  // Each label stays in sight as long as its side does.
  const box = sheet.getBoundingClientRect(), edge = box.left + shown.split * box.width;
  const [left, right] = [Math.max(0, box.left), Math.min(scroller.clientWidth, box.right)];
  ui.before.hidden = !hasDivider || edge <= left + 1;
  ui.after.hidden = !hasDivider || edge >= right - 1;
  ui.before.style.left = ui.after.style.left = `${Math.min(Math.max(edge, left), right)}px`;
}

ui.scroller.onscroll = ui.zoom.onchange = update;
addEventListener("resize", update);
// A browser may suspend a page that is out of sight, which then comes back with an old picture.
document.addEventListener("visibilitychange", () => {
  if (held === null) shown = null;
  update();
});

// Dragging moves the divider. In a magnified picture it moves the picture, unless it starts on the divider.
ui.sheet.onpointerdown = (start) => {
  const pans = ui.zoom.value !== "fit" && start.target !== ui.divider;
  const [left, top] = [ui.scroller.scrollLeft + start.clientX, ui.scroller.scrollTop + start.clientY];
  ui.sheet.setPointerCapture(start.pointerId);
  ui.sheet.onpointermove = (event) => {
    const box = ui.sheet.getBoundingClientRect();
    if (pans) ui.scroller.scrollTo(left - event.clientX, top - event.clientY);
    else if (!ui.split.disabled) ui.split.value = (event.clientX - box.left) / box.width;
  };
  ui.sheet.onpointermove(start);
};
ui.sheet.onlostpointercapture = () => { ui.sheet.onpointermove = null; };

ui.hold.onclick = () => {
  if (held === null) held = shown.number;
  else held = shown = null;
  update();
};

// The gain starts where this video's noise is plain to see.
ui.removed.onchange = () => {
  const power = Math.round(Math.log2(GOOD_CONTRAST / Math.max(shown?.removed ?? 8, 0.5)));
  if (ui.removed.checked) ui.gain.value = 2 ** Math.max(0, power);
  update();
};

// ---- Pictures. One request at a time, so a slow browser skips frames and never falls behind.

async function fetchPicture(number) {
  const view = ui.removed.checked ? "removed" : "picture";
  const look = { view, split: ui.split.value, gain: ui.gain.value, shrink: number === null ? shrink : 1 };
  const query = new URLSearchParams(look).toString();
  const request = number === null ? `frame.jpg?after=${shown?.number ?? -1}&${query}` : `held.png?number=${number}&${query}`;
  if (number !== null && request === shown?.request) return pause(30);

  const response = await ask(request, number === null ? LATE_MS : 60_000);
  if (!response.ok) throw new Error(response.statusText);
  const answeredAt = performance.now();
  const picture = await createImageBitmap(await response.blob());
  if (number === held) {
    const header = (name) => response.headers.get(`X-${name}`);
    if (number === null) noteLivePicture(header("Frame") !== shown?.number, performance.now() - answeredAt);
    shown = { ...look, request, number: header("Frame"), status: header("Status"), removed: header("Removed"), size: header("Size").split("x") };
    if (canvas.width !== picture.width || canvas.height !== picture.height) {
      [canvas.width, canvas.height] = [picture.width, picture.height];
    }
    canvas.getContext("2d").drawImage(picture, 0, 0);
  }
  picture.close();
}

function noteLivePicture(isNew, transferMs) {
  isLate = false;
  if (isNew) drawnAt.push(performance.now());
  // The next size up has four times the bytes, so it is tried only after many quick pictures.
  quickPictures = transferMs < LATE_MS / 10 ? quickPictures + 1 : 0;
  if (shrink > 1 && quickPictures > 20) [shrink, quickPictures] = [shrink / 2, 0];
}

async function watch() {
  for (;;) {
    const number = held;
    try {
      await (link === "open" ? fetchPicture(number) : pause(50));
    } catch (error) {
      if (number === held) held = shown = null;
      isLate = error.name === "TimeoutError" || error.name === "AbortError";
      if (isLate) [shrink, quickPictures] = [Math.min(2 * shrink, MOST_SHRINK), 0];
      else await pause(300);
    }
    update();
  }
}

// ---- Controls. Changes go in order, and the controls then show what the pipeline really uses.

let changes = null, refusedChange = "", wake = () => {};
function change(settings) {
  changes = { ...changes, ...settings };
  wake();
}
ui.strength.oninput = () => change({ strength: ui.strength.valueAsNumber });
ui.bypass.onchange = () => change({ bypass: ui.bypass.checked });
ui.temporal.oninput = () => change({ temporal_strength: ui.temporal.valueAsNumber });
ui.chroma.oninput = ui.separate.onchange = () => change({ chroma_strength: ui.separate.checked ? ui.chroma.valueAsNumber : null });
ui.region.onchange = () => change({ region: ui.region.value.trim() ? ui.region.value.split(",").map(Number) : null });

function showState(state) {
  if (!changes) {
    [ui.strength.value, ui.bypass.checked, ui.temporal.value] = [state.strength, state.bypass, state.temporal_strength];
    [ui.separate.checked, ui.chroma.value] = [state.chroma_strength !== null, state.chroma_strength ?? state.strength];
    if (document.activeElement !== ui.region) ui.region.value = state.region ?? "";
  }
  ui.percent.value = `${Math.round(100 * state.strength)}%`;
  drawnAt = drawnAt.filter((time) => time > performance.now() - 2000);
  const viewed = shown?.status === "no_signal" ? 0 : drawnAt.length / 2;
  ui.figures.textContent = `${viewed.toFixed(1)} fps on this screen. The program: ${state.recent_fps.toFixed(1)} fps, ` +
    `latency ${state.recent_latency_ms.toFixed(0)} ms, ${state.dropped} dropped.`;
  const failures = state.outputs.filter((each) => each.problem).map((each) => `OUTPUT FAILED: ${each.name}. ${each.problem}`);
  ui.problems.textContent = [...failures, refusedChange].filter(Boolean).join("\n");
  ui.problems.hidden = !ui.problems.textContent;
  link = !state.ended ? "open" : state.source_ended ? "finished" : "stopped";
}

async function steer() {
  for (;;) {
    const post = changes && { method: "POST", body: JSON.stringify(changes) }, token = sessionStorage.token;
    changes = null;
    if (post) refusedChange = "";
    try {
      const response = await ask("state", 3000, post);
      if (response.ok) showState(await response.json());
      else if (response.status === 400) refusedChange = `The change was refused: ${await response.text()}`;
      else if (response.status !== 401) throw new Error(response.statusText);
      else {
        link = "locked";
        if (token && token === sessionStorage.token) ui.refusal.textContent = "That token is wrong.";
      }
    } catch {
      if (post) refusedChange = "The last change may not have arrived. The controls show what is in use.";
      if (link !== "stopped" && link !== "finished") link = "unreachable";
    }
    if (link !== "open") [held, shown, ui.figures.textContent] = [null, null, ""];
    update();
    if (!changes) await new Promise((resume) => setTimeout((wake = resume), 500));
  }
}

watch();
steer();
