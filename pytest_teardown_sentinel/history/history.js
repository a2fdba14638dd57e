"use strict";
// Filters the history page as the user types. A row stays if it holds every word of the filter.
//
// The page has only the first rows of a long list of tests. The others come as data, each as
// [name, story, ...cells], and get a row only while they match.

const MOST_ADDED_ROWS = 300;

const filter = document.getElementById("filter");
const rows = [...document.querySelectorAll("tbody tr, .card li")];
const rowTexts = rows.map(searchableText);
const moreTests = JSON.parse(document.getElementById("more-tests").textContent);
const moreTestTexts = moreTests.map((test) => test.join(" ").toLowerCase());
let addedRows = [];

// Return the text by which a row is found. In the grid, that is only the job's name.
function searchableText(row) {
  const element = row.closest(".grid") ? row.firstElementChild : row;
  return element.textContent.toLowerCase();
}

// Add a new element to `parent`, and return it.
function addElement(parent, tag, text = "") {
  const element = document.createElement(tag);
  element.textContent = text;
  parent.appendChild(element);
  return element;
}

// Return a table row for one of `moreTests`, like those that the page came with.
function makeRow([name, story, ...cells]) {
  const row = document.createElement("tr");
  const heading = addElement(row, "th");
  heading.scope = "row";
  const details = addElement(heading, "details");
  details.className = "story";
  addElement(details, "summary", name);
  addElement(details, "pre", story);
  for (const cell of cells) {
    addElement(row, "td", cell);
  }
  return row;
}

// Replace the rows that the last filter added with rows for the first of these tests.
function showMoreTests(tests) {
  for (const row of addedRows) {
    row.remove();
  }
  addedRows = tests.slice(0, MOST_ADDED_ROWS).map(makeRow);
  if (addedRows.length > 0) {
    document.querySelector("#tests tbody").append(...addedRows);
  }
}

// Show only the rows that match the filter, and say how many those are.
function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (text) => words.every((word) => text.includes(word));
  const status = document.getElementById("matches");

  rows.forEach((row, index) => {
    row.hidden = !matches(rowTexts[index]);
  });
  if (words.length === 0) {
    showMoreTests([]);
    status.textContent = "";
    return;
  }

  const matchingTests = moreTests.filter((_, index) => matches(moreTestTexts[index]));
  showMoreTests(matchingTests);
  const shown = rows.filter((row) => !row.hidden).length + addedRows.length;
  const leftOut = matchingTests.length - addedRows.length;
  let message = `${shown} shown`;
  if (leftOut > 0) {
    message += `, ${leftOut} more match`;
  }
  status.textContent = message;
}

// The newest commits are at the grid's right end, so start there.
const grid = document.querySelector(".grid .scroll");
if (grid) {
  grid.scrollLeft = grid.scrollWidth;
}
filter.addEventListener("input", applyFilter);
