// The button that goes round the system's theme, light and dark.

{
  const themes = ["auto", "light", "dark"];
  const button = document.getElementById("theme");

  const apply = (theme) => {
    document.documentElement.dataset.theme = theme;
    button.textContent = `Theme: ${theme}`;
    dispatchEvent(new Event("themechange"));
  };

  // Storage throws where a page has no origin, as in a sandboxed frame. The choice then lasts as long as the page.
  const withStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };

  button.addEventListener("click", () => {
    const next = themes[(themes.indexOf(document.documentElement.dataset.theme) + 1) % themes.length];
    withStorage((storage) => storage.setItem("proctor-theme", next));
    apply(next);
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => dispatchEvent(new Event("themechange")));

  const stored = withStorage((storage) => storage.getItem("proctor-theme"));
  apply(themes.includes(stored) ? stored : "auto");
  button.hidden = false;
}
