// The light, dark or system switch. The choice stays in this browser, and `themechange` tells scripts that draw.
"use strict";

{
  const KEY = "headwater-theme";

  const stored = () => {
    try {
      return localStorage.getItem(KEY);
    } catch {
      return null;
    }
  };

  const show = (choice) => {
    const theme = ["light", "dark"].includes(choice) ? choice : "system";
    document.documentElement.dataset.theme = theme;
    for (const button of document.querySelectorAll("[data-theme-choice]")) {
      button.ariaPressed = String(button.dataset.themeChoice === theme);
    }
    document.dispatchEvent(new Event("themechange"));
  };

  show(stored());
  document.addEventListener("DOMContentLoaded", () => show(stored()));
  addEventListener("storage", ({ key }) => key === KEY && show(stored()));
  document.addEventListener("click", ({ target }) => {
    const choice = target.closest?.("[data-theme-choice]")?.dataset.themeChoice;
    if (!choice) return;
    show(choice);
    try {
      localStorage.setItem(KEY, choice);
    } catch {
      // Storage is blocked, so the choice lasts for this page.
    }
  });
}
