// Keeps each [data-live] part current. A part is replaced only when the node's version of it has
// changed, so that an open review or a toggle is left alone.
const served = new Map([...document.querySelectorAll("[data-live]")].map((e) => [e.id, e.innerHTML]));

async function refresh() {
  const answer = await fetch(location.pathname + location.search, { headers: { "X-Refresh": "1" } }).catch(() => null);
  // The user is signed out, or the exam is forgotten: nothing of the patient may stay on screen.
  if (answer?.status === 401 || answer?.status === 404) {
    document.querySelector("main").replaceChildren();
    return location.replace(answer.status === 401 ? `/sign-in?next=${location.pathname}` : "/");
  }
  document.getElementById("offline").hidden = Boolean(answer?.ok);
  if (!answer?.ok) return;
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  for (const [id, before] of served) {
    const now = fresh.getElementById(id).innerHTML;
    if (now !== before) {
      document.getElementById(id).innerHTML = now;
      document.dispatchEvent(new CustomEvent("replaced", { detail: id }));
    }
    served.set(id, now);
  }
}

if (!document.querySelector(".sign-in")) setInterval(() => document.hidden || refresh(), 3000);
