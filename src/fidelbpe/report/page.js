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

const encoder = model && (model.scores ? new ShortestPathEncoder() : new MergeEncoder());

function encode(text) {
  return encoder.encode(normalized(text));
}

// Showing tokens

const SIGNS = { " ": "␣", "<0x0A>": "↵", "<0x09>": "⇥" };

function withSigns(token) {
  return token.replace(/ |<0x0A>|<0x09>/g, (whitespace) => SIGNS[whitespace]);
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

function describeEncoding(tokenCount, characterCount) {
  const noun = tokenCount === 1 ? "token" : "tokens";
  const counted = `${withCommas(tokenCount)} ${noun} for ${withCommas(characterCount)} characters`;
  if (tokenCount === 0) return `${counted}.`;
  const density = (characterCount / tokenCount).toFixed(2);
  return `${counted}, or ${density} characters per token.`;
}

function tokenWithId(id) {
  const token = element("span", withSigns(tokens[id]));
  token.append(element("small", id));
  return token;
}

function showPlayground() {
  const text = byId("playground").value;
  const ids = encode(text);
  byId("playground-count").textContent = describeEncoding(ids.length, [...text].length);
  byId("playground-tokens").replaceChildren(...ids.map(tokenWithId));
  const hardToSee = namesIn(text.replace(/[\n\t]/g, ""));
  byId("playground-names").textContent = hardToSee ? `Easy to miss or to mistake: ${hardToSee}.` : "";
}

// The vocabulary

const PAGE_SIZE = 120;
// A token with no count comes last in both orders by frequency.
const ORDERS = {
  frequent: (a, b) => (counts[b] ?? -1) - (counts[a] ?? -1),
  rarest: (a, b) => (counts[a] ?? Number.MAX_SAFE_INTEGER) - (counts[b] ?? Number.MAX_SAFE_INTEGER),
  longest: (a, b) => tokens[b].length - tokens[a].length,
  id: (a, b) => a - b,
};
let foundIds = [];

function search() {
  const query = byId("search").value.trim();
  const isExact = (id) => tokens[id].trim() === query || String(id) === query;
  const filteredIds = filters[byId("filter").value] ?? [...tokens.keys()];
  foundIds = filteredIds.filter((id) => tokens[id].includes(query) || isExact(id));
  foundIds.sort(ORDERS[byId("order").value]);
  if (query) {
    const exact = foundIds.filter(isExact);
    const others = foundIds.filter((id) => !isExact(id));
    foundIds = exact.concat(others);
  }
  byId("found").replaceChildren();
  showMore();
  const isAToken = tokens.some((_, id) => isExact(id));
  showSplit(isAToken ? "" : query);
}

function showSplit(word) {
  byId("split").hidden = !word || !encoder;
  if (byId("split").hidden) return;
  const ids = encode(` ${word}`);
  byId("split-sentence").textContent = `That is no token. After a space, as in running text, it takes ${ids.length}:`;
  byId("split-tokens").replaceChildren(...ids.map(tokenWithId));
}

// Each click doubles the list.
function showMore() {
  const list = byId("found");
  const start = list.children.length;
  const end = start + Math.max(PAGE_SIZE, start);
  for (const id of foundIds.slice(start, end)) {
    const count = counts[id] === null ? "" : `×${withCommas(counts[id])}`;
    const item = element("li");
    item.append(element("small", id), element("bdi", tokens[id]), element("small", count));
    const hardToSee = namesIn(textOf(tokens[id]));
    if (hardToSee) item.append(element("small", ` has ${hardToSee}`));
    list.append(item);
  }
  const shown = `${withCommas(list.children.length)} of ${withCommas(foundIds.length)}`;
  byId("count").textContent = `Showing ${shown}, each with its id and its count in the training text.`;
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
// After Back, the browser restores the fields just after this event, and tells nobody.
window.addEventListener("pageshow", () => setTimeout(showAll));

const hasEthiopicText = /[\u1200-\u137f]/.test(document.querySelector("main").textContent);
byId("font-hint").hidden = !hasEthiopicText || hasEthiopicFont();
