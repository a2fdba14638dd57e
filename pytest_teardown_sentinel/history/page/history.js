// Filters the history page as the user types, and shows the story of one test or fault.
//
// The page's address holds its state, so that it can be sent, reloaded and gone back to:
// "#filter=cart" is the overview with a filter, and "#show=tests/test_a.py::test_b" is a story.

const MOST_PASSING_LISTED = 10;
const LONGEST_TITLE = 300;

const filter = document.getElementById("filter");
const dialog = document.getElementById("story");
const plainRows = [...document.querySelectorAll(".priorities tbody tr, .alerts li, .grid tbody tr")];
// A test may be listed twice: by its name in a JUnit file, and by its id, which sorts later.
const functions = [...new Map(readData("functions").map((name) => [normalised(name), name])).values()];
const tables = ["teardown", "tests"].map((id) => ({
  element: document.getElementById(id),
  stories: readData(`${id}-data`).map(storyFrom),
  matching: [],
  shown: 0,
}));
const allStories = tables.flatMap((table) => table.stories);
let appliedFilter = null;

function readData(id) {
  return JSON.parse(document.getElementById(id).textContent);
}

function storyFrom([address, title, cells, parts]) {
  return { address, title, cells, parts, searchText: null };
}

// Add a new element to `parent`, and return it.
function addElement(parent, tag, text = "") {
  const element = document.createElement(tag);
  element.textContent = text;
  parent.appendChild(element);
  return element;
}

function formatted(number) {
  return number.toLocaleString("en");
}

// Searching

// Return a text in which pytest's id for a test and its name in a JUnit file are the same.
function normalised(text) {
  return unescaped(text).toLowerCase().replace(/\.py\b/g, "").replace(/::|[\/\\]/g, ".");
}

// Return a text with the characters that pytest has written as "\xe9" or "\u4fa1".
function unescaped(text) {
  const character = (_, short, long) => String.fromCharCode(parseInt(short ?? long, 16));
  return text.replace(/\\x([0-9a-f]{2})|\\u([0-9a-f]{4})/g, character);
}

function wordsOf(text) {
  return normalised(text).split(/\s+/).filter(Boolean);
}

function hasAll(words, text) {
  return words.every((word) => text.includes(word));
}

function withoutParameters(name) {
  return name.split("[")[0];
}

// Return the text by which a story is found: its names, its cells and its owner.
function searchTextOf(story) {
  if (story.searchText === null) {
    const owners = story.parts.filter(([label]) => label === "owner").map(([, text]) => text);
    story.searchText = normalised([story.address, story.title, ...story.cells, ...owners].join(" "));
  }
  return story.searchText;
}

// Return the text by which another row is found. In the grid, that is only the job's name.
function plainTextOf(row) {
  const cells = row.closest(".grid") ? [row.firstElementChild] : [...row.childNodes];
  return normalised(cells.map((cell) => cell.textContent).join(" "));
}

// Return the test functions that match a text, whatever parameters it gives.
function functionsMatching(text) {
  const words = wordsOf(withoutParameters(text));
  if (words.length === 0) {
    return [];
  }
  // In a repository with several projects, the text may begin with a project's folder.
  const isAfterFolder = (name) => words.length === 1 && words[0].endsWith(`.${name}`);
  return functions.filter((name) => hasAll(words, normalised(name)) || isAfterFolder(normalised(name)));
}

// The tables

function addRow(body, story) {
  const row = addElement(body, "tr");
  const heading = addElement(row, "th");
  heading.scope = "row";
  const isLong = story.title.length > LONGEST_TITLE;
  const link = addElement(heading, "a", isLong ? `${story.title.slice(0, LONGEST_TITLE)}...` : story.title);
  link.href = `#show=${encodeURIComponent(story.address)}`;
  for (const cell of story.cells) {
    addElement(row, "td", cell);
  }
}

// Add the next rows to a table, and say how many are left.
function showMore(table) {
  const body = table.element.querySelector("tbody");
  const next = table.matching.slice(table.shown, table.shown + Number(table.element.dataset.step));
  for (const story of next) {
    addRow(body, story);
  }
  table.shown += next.length;
  const count = `${formatted(table.shown)} of ${formatted(table.matching.length)} shown.`;
  table.element.querySelector(".count").textContent = count;
  table.element.querySelector(".more").hidden = table.shown === table.matching.length;
}

// Show only the rows that hold every word of the filter.
function applyFilter() {
  if (filter.value === appliedFilter) {
    return;
  }
  appliedFilter = filter.value;
  const words = wordsOf(filter.value);
  for (const row of plainRows) {
    row.hidden = !hasAll(words, plainTextOf(row));
  }
  for (const table of tables.filter((each) => each.element)) {
    table.matching = table.stories.filter((story) => !words.length || hasAll(words, searchTextOf(story)));
    table.shown = 0;
    table.element.querySelector("tbody").replaceChildren();
    showMore(table);
  }
  for (const part of document.querySelectorAll("section, .alerts")) {
    part.hidden = !part.querySelector("tbody tr:not([hidden]), li:not([hidden])");
  }
  sayWhatElseMatches(words.length > 0);
}

// Tell a test that has never failed, and so has no row, from a name that the history lacks.
function sayWhatElseMatches(isFiltered) {
  const status = document.getElementById("matches");
  status.replaceChildren();
  if (!isFiltered) {
    return;
  }
  const hasRows = document.querySelector("section:not([hidden])") !== null;
  const known = functionsMatching(filter.value);
  const failed = new Set(allStories.map((story) => normalised(withoutParameters(story.address))));
  const failedIds = [...failed];
  const hasFailed = (name) => failed.has(name) || failedIds.some((id) => id.endsWith(`.${name}`));
  const passing = [];
  for (const name of known) {
    if (passing.length <= MOST_PASSING_LISTED && !hasFailed(normalised(name))) {
      passing.push(name);
    }
  }

  if (passing.length > 0) {
    addElement(status, "p", "Has run, and never failed:");
    const list = addElement(status, "ul");
    for (const name of passing.slice(0, MOST_PASSING_LISTED)) {
      addElement(list, "li", name);
    }
    if (passing.length > MOST_PASSING_LISTED) {
      addElement(list, "li", "and more. Type more of the name to narrow this list.");
    }
  } else if (hasRows) {
    return;
  } else if (known.length > 0) {
    addElement(status, "p", `${known[0]} has run, but has never failed with those parameters.`);
  } else if (functions.length > 0) {
    addElement(status, "p", "No test or job of that name has run. Check the spelling.");
  } else {
    addElement(status, "p", "Nothing of that name has failed. This history has no names of passing tests yet.");
  }
}

// One story

function showStory(story) {
  dialog.querySelector("h2").textContent = story.title;
  const list = dialog.querySelector("dl");
  list.replaceChildren();
  for (const [label, text, kind] of story.parts) {
    addElement(list, "dt", label);
    const value = addElement(list, "dd");
    if (kind === "command") {
      value.className = "copyable";
      addElement(value, "pre", text);
      addElement(value, "button", "Copy").className = "copy";
    } else {
      addElement(value, kind === "lines" ? "pre" : "span", text);
    }
  }
  if (!dialog.open) {
    dialog.showModal();
  }
}

// The address

function addressOfOverview() {
  return `#filter=${encodeURIComponent(filter.value)}`;
}

function shownAddress() {
  return new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("show");
}

// Make the page what its address says.
function followAddress() {
  const address = shownAddress();
  const story = allStories.find((each) => each.address === address);
  if (story) {
    filter.value = history.state?.filter ?? filter.value;
    history.replaceState({ filter: filter.value }, "");
    showStory(story);
  } else {
    // If it names a test that has no story, the filter says why.
    filter.value = address ?? new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
    dialog.close();
  }
  applyFilter();
}

window.addEventListener("hashchange", followAddress);
filter.addEventListener("input", () => {
  history.replaceState(null, "", addressOfOverview());
  applyFilter();
});
dialog.addEventListener("close", () => {
  const address = shownAddress();
  if (!dialog.open && allStories.some((story) => story.address === address)) {
    history.pushState(null, "", addressOfOverview());
  }
});
for (const table of tables) {
  table.element?.querySelector(".more").addEventListener("click", () => showMore(table));
}
followAddress();

// The newest commits are at the grid's right end, so start there.
const grid = document.querySelector(".grid .scroll");
if (grid) {
  grid.scrollLeft = grid.scrollWidth;
}
