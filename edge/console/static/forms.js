// Keeps a reader's work: unsaved ticks, and their place in the worklist. Both last as long as the tab.

const draftKey = (form) => `draft ${form.getAttribute("action")} ${form.eye.value}`;
const isReview = (form) => form?.matches('[action$="/review"]');

function restoreDrafts() {
  for (const form of [...document.forms].filter(isReview)) {
    const draft = JSON.parse(sessionStorage.getItem(draftKey(form)));
    if (!draft) continue;
    for (const box of form.finding) box.checked = draft.findings.includes(box.value);
    form.side.value = draft.side;
    form.last_image.value = draft.lastImage; // the ticks say nothing of views that came later
    form.closest("details").open = true;
  }
}

document.addEventListener("change", ({ target: { form } }) => {
  if (!isReview(form)) return;
  const findings = new FormData(form).getAll("finding");
  const draft = { findings, side: form.side.value, lastImage: form.last_image.value };
  sessionStorage.setItem(draftKey(form), JSON.stringify(draft));
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.question && !confirm(form.dataset.question)) return event.preventDefault();
  if (form.back) form.back.value = sessionStorage.getItem("worklist") ?? "/";
  if (isReview(form)) sessionStorage.removeItem(draftKey(form));
});

document.addEventListener("replaced", ({ detail }) => {
  if (detail === "result") document.getElementById("changed").hidden = false;
  restoreDrafts();
});

if (location.pathname === "/") sessionStorage.setItem("worklist", `/${location.search}`);
if (location.pathname === "/sign-in") sessionStorage.clear(); // the next user may be another
restoreDrafts();
