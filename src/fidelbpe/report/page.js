const byId = (id) => document.getElementById(id);
const element = (tag, textContent = "") => Object.assign(document.createElement(tag), { textContent });
const number = (value) => value.toLocaleString("en");
const { tokens, counts, filters, model } = JSON.parse(byId("data").textContent);
const utf8 = new TextEncoder();
const asBytes = (text) => Array.from(utf8.encode(text), (byte) => model.bytes[byte]).filter((id) => id !== null);

// The playground

function split(text, pattern) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    pieces.push(text.slice(end, match.index), match[0]);
    end = match.index + match[0].length;
  }
  return [...pieces, text.slice(end)].filter(Boolean);
}

function mergeEncoder() {
  const patterns = model.patterns.map((pattern) => new RegExp(pattern, "gu"));
  const ranks = new Map();
  for (let at = 0; at < model.merges.length; at += 3) ranks.set(model.merges[at] * tokens.length + model.merges[at + 1], at);
  const rankOf = (ids, at) => ranks.get(ids[at] * tokens.length + ids[at + 1]) ?? Infinity;

  function merged(piece) {
    const ids = asBytes(piece);
    const pairs = ids.map((_, at) => rankOf(ids, at));
    for (;;) {
      const at = pairs.reduce((best, rank, place) => (rank < pairs[best] ? place : best), 0);
      if (!(pairs[at] < Infinity)) return ids;
      ids.splice(at, 2, model.merges[pairs[at] + 2]);
      pairs.splice(at, 2, rankOf(ids, at));
      if (at) pairs[at - 1] = rankOf(ids, at - 1);
    }
  }
  return (text) => patterns.reduce((pieces, pattern) => pieces.flatMap((piece) => split(piece, pattern)), [text]).flatMap(merged);
}

function shortestPathEncoder() {
  const scores = new Map(Object.entries(model.scores));
  const longest = [...scores.keys()].reduce((most, token) => Math.max(most, token.length), 1);
  const UNKNOWN = -1010;
  return (text) => {
    const characters = [...text];
    const best = [{ score: 0 }];
    characters.forEach((character, start) => {
      let token = "";
      for (let end = start + 1; end <= Math.min(start + longest, characters.length); end++) {
        token += characters[end - 1];
        const [id, own] = scores.get(token) ?? (end === start + 1 ? [null, UNKNOWN] : []);
        const score = best[start].score + own;
        if (id !== undefined && !(best[end]?.score >= score)) best[end] = { score, start, ids: id === null ? asBytes(character) : [id] };
      }
    });
    const path = [];
    for (let end = characters.length; end; end = best[end].start) path.push(best[end].ids);
    return path.reverse().flat();
  };
}

function startPlayground() {
  const encode = model.scores ? shortestPathEncoder() : mergeEncoder();
  const normalized = (text) =>
    model.normalizer === "NFC" ? text.normalize() : model.normalizer ? [...text].map((one) => one.toLowerCase()).join("") : text;
  function show() {
    const text = byId("playground").value;
    const ids = encode(normalized(text));
    const size = [...text].length;
    const density = ids.length ? `, or ${(size / ids.length).toFixed(2)} characters per token` : "";
    byId("playground-count").textContent = `${number(ids.length)} token${ids.length === 1 ? "" : "s"} for ${number(size)} characters${density}.`;
    byId("playground-tokens").replaceChildren(...ids.map((id) => {
      const token = element("span", tokens[id]);
      token.append(element("small", id));
      return token;
    }));
  }
  byId("playground").addEventListener("input", show);
  show();
}

// The vocabulary

const PAGE = 120;
const ORDERS = {
  frequent: (a, b) => (counts[b] ?? -1) - (counts[a] ?? -1),
  rarest: (a, b) => (counts[a] ?? 1e15) - (counts[b] ?? 1e15),
  longest: (a, b) => tokens[b].length - tokens[a].length,
  id: (a, b) => a - b,
};
let found = [];

function search() {
  const query = byId("search").value.trim();
  const isExact = (id) => tokens[id].trim() === query || String(id) === query;
  found = (filters[byId("filter").value] ?? [...tokens.keys()]).filter((id) => tokens[id].includes(query) || isExact(id));
  found.sort(ORDERS[byId("order").value]);
  if (query) found.sort((a, b) => isExact(b) - isExact(a));
  byId("found").replaceChildren();
  showMore(PAGE);
}

function showMore(count) {
  const list = byId("found");
  for (const id of found.slice(list.children.length, list.children.length + count)) {
    const item = element("li");
    item.append(element("small", id), element("bdi", tokens[id]), element("small", counts[id] === null ? "" : `×${number(counts[id])}`));
    list.append(item);
  }
  byId("count").textContent = `Showing ${number(list.children.length)} of ${number(found.length)}, each with its id and its count in the training text.`;
  byId("more").hidden = list.children.length === found.length;
}

// A missing font draws every letter as the same box.
function hasEthiopicFont() {
  const canvas = Object.assign(document.createElement("canvas"), { width: 40, height: 40 });
  const context = canvas.getContext("2d");
  context.font = `24px ${getComputedStyle(document.body).fontFamily}`;
  const widths = new Set([..."ሀጠጨበመ"].map((letter) => context.measureText(letter).width));
  return widths.size > 1;
}

for (const control of ["search", "filter", "order"]) byId(control).addEventListener("input", search);
byId("more").addEventListener("click", () => showMore(Math.max(PAGE, byId("found").children.length)));
search();
byId("font-hint").hidden = hasEthiopicFont() || !/[\u1200-\u137f]/.test(document.querySelector("main").textContent);
if (model) startPlayground();
