// A report's file: the search of its index, and the name of its tab.
"use strict";

for (const box of document.querySelectorAll("input.filter")) {
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/);
    for (const entry of box.closest("main").querySelectorAll("li")) {
      const name = entry.textContent.toLowerCase();
      entry.hidden = !words.every((word) => name.includes(word));
    }
  });
}

function nameTab() {
  const sheet = document.querySelector(".sheet:target") ?? document.querySelector(".sheet");
  document.title = `${sheet.querySelector("h1").textContent.trim().slice(0, 80)} · whyred report`;
}

addEventListener("hashchange", nameTab);
addEventListener("load", nameTab);
