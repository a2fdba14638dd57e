"use strict";
// Makes each "Copy" button copy the text beside it. The buttons show only where scripts run.

// Put an element's text on the clipboard, exactly as it is.
async function copyTextOf(element) {
  // A page that is served without TLS has no `clipboard`.
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(element.textContent);
    return;
  }
  getSelection().selectAllChildren(element);
  document.execCommand("copy");
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button.copy");
  if (button) {
    await copyTextOf(button.parentElement.querySelector("pre"));
    button.textContent = "Copied";
  }
});
document.documentElement.classList.add("scripted");
