"use strict";
// The page holds only the first rows of a long list of tests. The rest are data until they match.
const MOST_ADDED = 300;
const more = JSON.parse(document.getElementById("more-tests").textContent);
const moreText = more.map((cells) => cells.join(" ").toLowerCase());
const rows = [...document.querySelectorAll("tbody tr, .card li")];
const rowText = rows.map((row) =>
  (row.closest(".grid") ? row.firstElementChild : row).textContent.toLowerCase());
const filter = document.getElementById("filter");
let added = [];

const grid = document.querySelector(".grid .scroll");
if (grid) grid.scrollLeft = grid.scrollWidth;

function rowFor([name, story, ...cells]) {
  const add = (parent, tag, text = "") =>
    Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text });
  const row = document.createElement("tr");
  const fold = add(Object.assign(add(row, "th"), { scope: "row" }), "details");
  fold.className = "story";
  add(fold, "summary", name);
  add(fold, "pre", story);
  cells.forEach((text) => add(row, "td", text));
  return row;
}

filter.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const fits = (text) => words.every((word) => text.includes(word));
  rows.forEach((row, index) => { row.hidden = !fits(rowText[index]); });
  added.forEach((row) => row.remove());
  const found = words.length ? more.filter((_, index) => fits(moreText[index])) : [];
  added = found.slice(0, MOST_ADDED).map(rowFor);
  if (added.length) document.querySelector("#tests tbody").append(...added);
  const shown = rows.filter((row) => !row.hidden).length + added.length;
  const left = found.length - added.length;
  document.getElementById("matches").textContent =
    words.length ? `${shown} shown` + (left ? `, ${left} more match` : "") : "";
});
