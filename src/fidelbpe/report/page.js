// `page.py` writes this data. `model` is null if the playground can't encode with this kind of tokenizer.
const { tokens, counts, filters, names, model } = JSON.parse(byId("data").textContent);

function byId(id) {
  return document.getElementById(id);
}

function element(tag, text = "") {
  const created = document.createElement(tag);
  created.textContent = text;
  return created;
}

function withCommas(value) {
  return value.toLocaleString("en");
}

function counted(count, noun) {
  const ending = count === 1 ? "" : "s";
  return `${withCommas(count)} ${noun}${ending}`;
}

// Encoding

function byteIds(text) {
  const bytes = new TextEncoder().encode(text);
  const ids = Array.from(bytes, (byte) => model.bytes[byte]);
  return ids.filter((id) => id !== null);
}

// Each match is a piece, and so is the text between two matches.
function split(text, pattern) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    pieces.push(text.slice(end, match.index));
    pieces.push(match[0]);
    end = match.index + match[0].length;
  }
  pieces.push(text.slice(end));
  return pieces.filter((piece) => piece !== "");
}

class MergeEncoder {
  constructor() {
    this.patterns = model.patterns.map((pattern) => new RegExp(pattern, "gu"));
    this.merges = new Map();
    for (let start = 0; start < model.merges.length; start += 3) {
      const [left, right, merged] = model.merges.slice(start, start + 3);
      this.merges.set(this.pairKey(left, right), { rank: start / 3, merged });
    }
  }

  pairKey(left, right) {
    return left * tokens.length + right;
  }

  encode(text) {
    let pieces = [text];
    for (const pattern of this.patterns) {
      pieces = pieces.flatMap((piece) => split(piece, pattern));
    }
    return pieces.flatMap((piece) => this.encodePiece(piece));
  }

  encodePiece(piece) {
    const ids = byteIds(piece);
    // For each position, the merge of its id with the next one, if there is such a merge.
    const merges = ids.map((_, position) => this.mergeAt(ids, position));
    while (true) {
      const position = this.firstLearned(merges);
      if (position === null) return ids;
      ids.splice(position, 2, merges[position].merged);
      merges.splice(position, 2, this.mergeAt(ids, position));
      if (position > 0) merges[position - 1] = this.mergeAt(ids, position - 1);
    }
  }

  mergeAt(ids, position) {
    return this.merges.get(this.pairKey(ids[position], ids[position + 1]));
  }

  firstLearned(merges) {
    let best = null;
    for (let position = 0; position < merges.length; position++) {
      if (!merges[position]) continue;
      if (best === null || merges[position].rank < merges[best].rank) best = position;
    }
    return best;
  }
}

// What `tokenizers` scores a character that has no token: ten below the lowest score in the vocabulary.
const UNKNOWN_SCORE = -1010;

class ShortestPathEncoder {
  constructor() {
    this.vocabulary = new Map();
    this.longestToken = 1;
    for (const [token, [id, score]] of Object.entries(model.scores)) {
      this.vocabulary.set(token, { ids: [id], score });
      this.longestToken = Math.max(this.longestToken, token.length);
    }
  }

  encode(text) {
    const characters = [...text];
    const bestPaths = this.bestPaths(characters);
    const steps = [];
    for (let end = characters.length; end > 0; end = bestPaths[end].start) {
      steps.push(bestPaths[end].ids);
    }
    return steps.reverse().flat();
  }

  // For each position, the score of the best path up to it, and that path's last step.
  bestPaths(characters) {
    const paths = [{ score: 0 }];
    for (let start = 0; start < characters.length; start++) {
      const lastEnd = Math.min(start + this.longestToken, characters.length);
      let token = "";
      for (let end = start + 1; end <= lastEnd; end++) {
        token += characters[end - 1];
        let step = this.vocabulary.get(token);
        if (!step && end === start + 1) step = { ids: byteIds(token), score: UNKNOWN_SCORE };
        if (!step) continue;
        const score = paths[start].score + step.score;
        if (!paths[end] || score > paths[end].score) paths[end] = { score, start, ids: step.ids };
      }
    }
    return paths;
  }
}

function normalized(text) {
  if (!model.normalizer) return text;
  if (model.normalizer === "NFC") return text.normalize();
  // One character at a time, as `tokenizers` does it, so that a final sigma is not special.
  return [...text].map((character) => character.toLowerCase()).join("");
}

function makeEncoder() {
  if (!model) return null;
  if (model.scores) return new ShortestPathEncoder();
  return new MergeEncoder();
}

const encoder = makeEncoder();

function encode(text) {
  return encoder.encode(normalized(text));
}

// Showing tokens

const SIGNS = { " ": "␣", "<0x0A>": "↵", "<0x09>": "⇥" };

function withSigns(token) {
  return token.replace(/ |<0x0A>|<0x09>/g, (whitespace) => SIGNS[whitespace]);
}

function withoutSigns(text) {
  for (const [whitespace, sign] of Object.entries(SIGNS)) {
    text = text.replaceAll(sign, whitespace);
  }
  return text;
}

// The text of a token, in which Python has written each invisible character as its bytes.
function textOf(token) {
  return token.replace(/(?:<0x[0-9A-F]{2}>)+/g, (run) => {
    const bytes = run.match(/[0-9A-F]{2}(?=>)/g).map((hex) => parseInt(hex, 16));
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(new Uint8Array(bytes));
  });
}

// The names of the characters in the text that are invisible, or that look like others.
function namesIn(text) {
  const found = Object.keys(names).filter((characters) => text.includes(characters));
  return found.map((characters) => names[characters]).join("; ");
}

// The playground

// Merging takes quadratic time in the length of a line, and it is done again at each keystroke.
const MOST_CHARACTERS = 4000;

function describeEncoding(tokenCount, characterCount) {
  const summary = `${counted(tokenCount, "token")} for ${counted(characterCount, "character")}`;
  if (tokenCount === 0) return `${summary}.`;
  const density = (characterCount / tokenCount).toFixed(2);
  return `${summary}, or ${density} characters per token.`;
}

function tokenWithId(id) {
  const token = element("span", withSigns(tokens[id]));
  token.append(element("small", id));
  return token;
}

function showPlayground() {
  const typed = [...byId("playground").value];
  const taken = typed.slice(0, MOST_CHARACTERS);
  const text = taken.join("");
  const ids = encode(text);
  const sentences = [describeEncoding(ids.length, taken.length)];
  if (taken.length < typed.length) sentences.push("The rest is left out here. The command fidelbpe encode takes any length.");
  byId("playground-count").textContent = sentences.join(" ");
  byId("playground-tokens").replaceChildren(...ids.map(tokenWithId));
  // Line breaks and tabs need no name, since each has a sign.
  const hardToSee = namesIn(text.replace(/[\n\t]/g, ""));
  byId("playground-names").textContent = hardToSee ? `Easy to miss or to mistake: ${hardToSee}.` : "";
}

// The vocabulary

const PAGE_SIZE = 120;
const texts = tokens.map(textOf);
// A token is found by its text, and by how the list and the playground show it.
const spellings = tokens.map((token, id) => [texts[id], token, withSigns(token)]);
// A token with no count comes last in both orders by frequency.
const ORDERS = {
  frequent: (a, b) => (counts[b] ?? -1) - (counts[a] ?? -1),
  rarest: (a, b) => (counts[a] ?? Number.MAX_SAFE_INTEGER) - (counts[b] ?? Number.MAX_SAFE_INTEGER),
  longest: (a, b) => texts[b].length - texts[a].length,
  id: (a, b) => a - b,
};
let foundIds = [];

// `trim` would also take away a no-break space, which someone may be looking for.
function withoutOuterSpaces(text) {
  return text.replace(/^ +| +$/g, "");
}

function contains(id, query) {
  return String(id) === query || spellings[id].some((spelling) => spelling.includes(query));
}

function isExactly(id, query) {
  return String(id) === query || spellings[id].some((spelling) => withoutOuterSpaces(spelling) === query);
}

function search() {
  const query = withoutOuterSpaces(byId("search").value);
  const matchingIds = [...tokens.keys()].filter((id) => contains(id, query));
  const exactIds = new Set(query ? matchingIds.filter((id) => isExactly(id, query)) : []);

  foundIds = keptByFilter(matchingIds);
  foundIds.sort(ORDERS[byId("order").value]);
  // Sorting is stable, so this only brings the exact matches to the front.
  foundIds.sort((a, b) => exactIds.has(b) - exactIds.has(a));
  byId("found").replaceChildren();
  showMore();

  const isNoToken = query !== "" && exactIds.size === 0;
  byId("split").hidden = !(isNoToken && encoder);
  if (!byId("split").hidden) showSplit(query);
}

function keptByFilter(ids) {
  const filter = byId("filter").value;
  if (!filter) return ids;
  const kept = new Set(filters[filter]);
  return ids.filter((id) => kept.has(id));
}

function showSplit(query) {
  const word = withoutOuterSpaces(textOf(withoutSigns(query)));
  const ids = encode(` ${word}`);
  byId("split-sentence").textContent = `That is no token. After a space, as in running text, it takes ${ids.length}:`;
  byId("split-tokens").replaceChildren(...ids.map(tokenWithId));
}

function listItem(id) {
  const count = counts[id] === null ? "" : `×${withCommas(counts[id])}`;
  const item = element("li");
  item.append(element("small", id), element("bdi", tokens[id]), element("small", count));
  const hardToSee = namesIn(texts[id]);
  if (hardToSee) item.append(element("small", ` has ${hardToSee}`));
  return item;
}

function describeList(shownCount) {
  if (foundIds.length === 0) return "No token matches.";
  const shown = `${withCommas(shownCount)} of ${withCommas(foundIds.length)}`;
  return `Showing ${shown}. Each has its id and, if it was counted, how often it occurs in the training text.`;
}

// Each click doubles the list.
function showMore() {
  const list = byId("found");
  const start = list.children.length;
  const end = start + Math.max(PAGE_SIZE, start);
  for (const id of foundIds.slice(start, end)) {
    list.append(listItem(id));
  }
  byId("count").textContent = describeList(list.children.length);
  byId("more").hidden = list.children.length === foundIds.length;
}

// A missing font draws every letter as the same box.
function hasEthiopicFont() {
  const context = document.createElement("canvas").getContext("2d");
  context.font = `24px ${getComputedStyle(document.body).fontFamily}`;
  const widths = [..."ሀጠጨበመ"].map((letter) => context.measureText(letter).width);
  return new Set(widths).size > 1;
}

function showAll() {
  search();
  if (encoder) showPlayground();
}

for (const control of ["search", "filter", "order"]) {
  byId(control).addEventListener("input", search);
}
byId("more").addEventListener("click", showMore);
if (encoder) byId("playground").addEventListener("input", showPlayground);
showAll();
// After Back, the browser restores the fields just after this event, and fires no input event.
window.addEventListener("pageshow", () => setTimeout(showAll));

const hasEthiopicText = /[\u1200-\u137f]/.test(document.querySelector("main").textContent);
byId("font-hint").hidden = !hasEthiopicText || hasEthiopicFont();
