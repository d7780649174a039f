// Keyboard shortcuts and the notice of new records. Every page also works without this file.
"use strict";

const POLL_MILLISECONDS = 2000;

function moveFocus(step) {
  const rows = [...document.querySelectorAll("a.row")];
  const next = rows.indexOf(document.activeElement) + step;
  rows[Math.min(Math.max(next, 0), rows.length - 1)]?.focus();
}

function onKeyInField(event, field) {
  if (event.key === "Escape") {
    field.blur();
  } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    field.form.requestSubmit();
  }
}

// A link or field declares its own shortcut, as `data-key`.
document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea")) return onKeyInField(event, event.target);
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]:not([hidden])`);
  if (target) {
    event.preventDefault();
    if (target.matches("a")) target.click();
    else target.focus();
  } else if (event.key === "j" || event.key === "k") {
    moveFocus(event.key === "j" ? 1 : -1);
  }
});

const review = document.querySelector(".review form");
if (review) {
  // After a refused save, the form holds text that is in no file.
  let hasUnsavedText = Boolean(document.querySelector(".review [role=alert]"));
  review.addEventListener("input", () => (hasUnsavedText = true));
  review.addEventListener("submit", () => (hasUnsavedText = false));
  window.addEventListener("beforeunload", (event) => hasUnsavedText && event.preventDefault());
}

// The server searches for a moment at a time, so that every page comes quickly.
const keepSearching = document.getElementById("keep-searching");
if (keepSearching) location.replace(keepSearching.href);

async function lookForNews(notice) {
  const { version, versionUrl } = document.body.dataset;
  const reply = document.hidden ? null : await fetch(versionUrl).catch(() => null);
  if (!reply?.ok || (await reply.text()) === version) {
    setTimeout(lookForNews, POLL_MILLISECONDS, notice);
  } else if (document.getElementById("waiting")) {
    location.reload();
  } else {
    notice.hidden = false;
  }
}

const notice = document.getElementById("news");
if (notice) setTimeout(lookForNews, POLL_MILLISECONDS, notice);
