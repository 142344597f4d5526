// The asset combobox. htmx fetches its options; without this script it is a plain field in a form.
"use strict";

for (const box of document.querySelectorAll(".combobox")) {
  const input = box.querySelector("input");
  const popup = box.querySelector(".popup");
  const diagnose = document.getElementById("diagnose");
  const options = () => [...popup.querySelectorAll("[role=option]")];
  const active = () => popup.querySelector("[aria-selected=true]");

  const highlight = (option) => {
    for (const one of options()) one.ariaSelected = String(one === option);
    if (option) input.setAttribute("aria-activedescendant", option.id);
    else input.removeAttribute("aria-activedescendant");
    option?.scrollIntoView({ block: "nearest" });
  };

  const show = (wanted) => {
    popup.hidden = !wanted || !popup.firstElementChild;
    input.ariaExpanded = String(!popup.hidden && options().length > 0);
    highlight(null);
  };

  const choose = ({ dataset: { urn, page } }) => {
    show(false);
    if (!diagnose || !urn) return location.assign(page);
    diagnose.elements.asset.value = urn;
    diagnose.requestSubmit();
  };

  input.role = "combobox";
  input.ariaAutoComplete = "list";
  input.setAttribute("aria-controls", "suggestions");
  show(false);

  popup.addEventListener("htmx:afterSwap", () => {
    show(document.activeElement === input);
    box.querySelector("[aria-live]").textContent = popup.querySelector("[data-summary]")?.textContent ?? "";
  });
  // Enter must never choose from the options for what was typed before.
  input.addEventListener("input", () => highlight(null));
  input.addEventListener("htmx:afterRequest", ({ detail }) => detail.xhr.status >= 400 && show(false));
  input.addEventListener("htmx:sendError", () => show(false));
  input.addEventListener("blur", () => show(false));
  input.addEventListener("click", () => show(true));
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step) {
      if (popup.hidden) show(true);
      const stops = [null, ...options()];
      highlight(stops.at((stops.indexOf(active()) + step) % stops.length));
    } else if (event.key === "Enter" && active()) {
      choose(active());
    } else if (event.key === "Escape" && !popup.hidden) {
      show(false);
    } else {
      if (event.key === "Tab" && active()?.dataset.urn) input.value = active().dataset.urn;
      return;
    }
    event.preventDefault();
  });
  // Keeps the focus in the field, whose blur would close the list before the click.
  popup.addEventListener("mousedown", (event) => event.preventDefault());
  popup.addEventListener("click", ({ target }) => {
    const option = target.closest("[role=option]");
    if (option) choose(option);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, select")) return;
    event.preventDefault();
    input.select();
    input.focus();
  });
}
