"use strict";
// Makes each "Copy" button copy the text beside it. The buttons show only where scripts run.

const CONFIRMATION_MILLISECONDS = 2000;

// Put an element's text on the clipboard, exactly as it is. Return false if the browser refuses.
async function copyTextOf(element) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    return true;
  } catch {
    // A page that is served without TLS has no `clipboard`, and one in a frame may not use it.
    getSelection().selectAllChildren(element);
    return document.execCommand("copy");
  }
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button.copy");
  if (button) {
    const isCopied = await copyTextOf(button.parentElement.querySelector("pre"));
    button.textContent = isCopied ? "Copied" : "Press Ctrl+C";
    setTimeout(() => (button.textContent = "Copy"), CONFIRMATION_MILLISECONDS);
  }
});
document.documentElement.classList.add("scripted");
