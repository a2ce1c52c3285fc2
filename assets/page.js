// What Streamlit's elements cannot do. The policy in guard.py admits this script by its hash.
(() => {
  for (const file of document.querySelectorAll("[data-file]")) {
    const bytes = Uint8Array.from(atob(file.dataset.content), (letter) => letter.charCodeAt(0));
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([bytes], { type: file.dataset.type }));
    link.download = file.dataset.file;
    link.click();
    file.remove();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
  }

  if (window.iteListening) return;
  window.iteListening = true;

  // token_auth.py's redirect script reads this.
  const [basePath] = location.pathname.match(/^\/[0-9a-f]{32}/) ?? [];
  if (basePath) localStorage.basePath = basePath;

  addEventListener("click", async ({ target }) => {
    const button = target.closest("[data-copy]");
    if (!button) return;
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.nextElementSibling.textContent = "Copied.";
  });

  // Tab takes the choice that was typed, as it does in the browser's own lists.
  addEventListener("keydown", ({ key, target }) => {
    if (key !== "Tab" || target.ariaExpanded !== "true" || !target.value) return;
    const typed = target.value.trim().toLowerCase();
    const options = [...document.querySelectorAll("[role=option]")];
    const text = (option) => option.textContent.toLowerCase();
    const exact = options.find((option) => text(option) === typed);
    (exact ?? options.find((option) => text(option).startsWith(typed)))?.click();
  }, true);

  // The style sheet fades the figures from a keystroke until they are the typed value's.
  let typed = null;
  const typing = (field) => document.body.toggleAttribute("data-typing", Boolean((typed = field)));
  const app = document.querySelector(".stApp");
  const settle = () => app.dataset.testScriptState === "notRunning" && typing(null);
  addEventListener("input", ({ target }) => target.type !== "range" && typing(target), true);
  // A field that is left as it was found starts no run.
  addEventListener("focusout", ({ target }) => target === typed && setTimeout(settle, 200), true);
  new MutationObserver(settle).observe(app, { attributeFilter: ["data-test-script-state"] });
})();
