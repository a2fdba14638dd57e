// Makes the filter of each table of tests work. case_table.py says how its rows are stored.

const ROWS_AT_A_TIME = 200;
// How a name ends that was too long to store.
const CUT_ENDING = /\.\.\.#[0-9a-f]{8}$/;

// Return a name as it is compared. A search box cannot hold a newline, and a terminal turns a tab
// into spaces, so white space does not count.
function comparable(name) {
  return name.replace(/\s/g, "").toLowerCase();
}

// Return the forms in which a name may be searched for: as it is, and as a terminal shows it.
function spellings(name) {
  const writtenOut = name
    .replaceAll("\n", "\\n")
    .replaceAll("\t", "\\t")
    .replaceAll("\r", "\\r")
    .replace(/[\0-\x1f\x7f-\x9f]/g, (found) => `\\x${found.charCodeAt(0).toString(16).padStart(2, "0")}`);
  return [comparable(name), comparable(writtenOut)];
}

class CaseTable {
  constructor(element) {
    this.element = element;
    this.elsewhere = element.querySelector(".elsewhere");
    this.input = element.querySelector("input");
    this.select = element.querySelector("select");
    this.status = element.querySelector("[role=status]");
    this.body = element.querySelector("tbody");
    this.moreButton = element.querySelector(".show-more");
    this.data = JSON.parse(element.querySelector("script").textContent);
    this.firstRowCount = this.body.rows.length;
    // Each row that has been made, by its test's number. It stays open while it is filtered out.
    this.rows = new Map([...this.body.rows].entries());
    this.matches = [...this.data.names.keys()];

    this.input.addEventListener("input", () => this.filter());
    this.select.addEventListener("change", () => this.filter());
    this.moreButton.addEventListener("click", () => this.showMore());
    // After a reload, the browser may have filled the filter in again.
    addEventListener("pageshow", () => {
      if (this.input.value || this.select.value) {
        this.filter();
      }
    });
    this.sayHowMany();
  }

  // Return the numbers of the tests that match a name, and a result unless that is empty. One whose
  // whole name was given comes before those that contain it.
  find(name, result) {
    this.spellings ??= this.data.names.map(spellings);
    const wanted = comparable(name);
    const whole = [];
    const partial = [];
    for (const [number, forms] of this.spellings.entries()) {
      if (result && result !== this.data.results[number]) {
        continue;
      }
      const isCut = CUT_ENDING.test(forms[0]);
      if (forms.includes(wanted) || (isCut && wanted.startsWith(forms[0].replace(CUT_ENDING, "")))) {
        whole.push(number);
      } else if (forms.some((form) => form.includes(wanted))) {
        partial.push(number);
      }
    }
    return [...whole, ...partial];
  }

  // Show the tests that match.
  filter() {
    this.matches = this.find(this.input.value, this.select.value);
    this.body.replaceChildren();
    this.showMore();
    this.pointToOtherTables();
    // The filter sticks to the top of the window, so the first match may be above it.
    if (this.element.getBoundingClientRect().top < 0) {
      this.element.scrollIntoView();
    }
  }

  // Link to the table of each other invocation in which the name is found.
  pointToOtherTables() {
    this.elsewhere.replaceChildren();
    const name = this.input.value;
    if (!comparable(name)) {
      return;
    }
    for (const other of tables.filter((table) => table !== this)) {
      const count = other.find(name, "").length;
      if (count > 0) {
        this.elsewhere.append(other.linkToMatches(name, count));
      }
    }
  }

  // Return a link that leads to this table, and filters it by a name.
  linkToMatches(name, count) {
    const link = document.createElement("a");
    const matches = `${count.toLocaleString("en")} ${count === 1 ? "match" : "matches"}`;
    link.textContent = `${matches} in ${this.element.dataset.invocation}`;
    link.href = `#${this.element.id}`;
    link.addEventListener("click", () => {
      this.input.value = name;
      this.select.value = "";
      this.filter();
    });
    return link;
  }

  showMore() {
    const shown = this.body.rows.length;
    const numbers = this.matches.slice(shown, shown + ROWS_AT_A_TIME);
    this.body.append(...numbers.map((number) => this.row(number)));
    this.sayHowMany();
  }

  row(number) {
    if (!this.rows.has(number)) {
      const pieceNumbers = this.data.laterRows[number - this.firstRowCount];
      const template = document.createElement("template");
      template.innerHTML = pieceNumbers.map((piece) => this.data.pieces[piece]).join("");
      this.rows.set(number, template.content.firstElementChild);
    }
    return this.rows.get(number);
  }

  sayHowMany() {
    const text = (number) => number.toLocaleString("en");
    const total = this.data.names.length;
    const matching = this.matches.length;
    const shown = this.body.rows.length;
    let status = `${text(total)} ${total === 1 ? "test" : "tests"}`;
    if (matching < total) {
      status = `${text(matching)} of ${status}`;
    }
    if (shown < matching) {
      status += `; the first ${text(shown)} are shown`;
    }
    this.status.textContent = status;
    const left = matching - shown;
    this.moreButton.hidden = left === 0;
    this.moreButton.textContent = `Show ${text(Math.min(left, ROWS_AT_A_TIME))} more of the other ${text(left)}`;
  }
}

const tables = [...document.querySelectorAll(".cases")].map((element) => new CaseTable(element));
