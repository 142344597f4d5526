// Turns a diagnosis's list of assets into a graph. Its boxes are buttons, so a keyboard and a screen reader reach them.
"use strict";

(() => {
  const UNFOLD_AT_ONCE = 8;
  // On a phone it will not fit in any case, so it may as well be larger.
  const readableScale = () => (innerWidth < 640 ? 0.85 : 0.66);
  const HEIGHT = { least: 170, most: 560 };
  const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  // By address, what the reader chose. A live refresh may replace the element.
  const choices = new Map();

  function html(tag, className, ...children) {
    const element = Object.assign(document.createElement(tag), { className });
    element.append(...children);
    return element;
  }

  function svg(tag, attributes, ...children) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  }

  function nodeBox(node) {
    const words = node.name.split(/(?<=_)/).flatMap((word) => [word, document.createElement("wbr")]);
    const icon = svg("svg", { class: "icon", "aria-hidden": true }, svg("use", { href: `#icon-as-${node.role}` }));
    const place = [node.kind, node.schema].filter(Boolean).join(" · ");
    const box = html(
      "button",
      `node as-${node.role}`,
      html("span", "role", icon, node.word),
      html("bdi", "name", ...words),
      html("bdi", "note", node.note && !["ok", "affected", "possible"].includes(node.role) ? node.note : place),
    );
    if (node.asked) box.append(html("span", "asked", "Asked about"));
    box.title = [node.word, node.name, place, node.note, node.asked && "asked about"].filter(Boolean).join(", ");
    box.dataset.node = node.key;
    return box;
  }

  function foldBox(fold, several) {
    const roles = Object.keys(several).filter((role) => fold.roles[role]);
    const counted = roles.map((role) => `${fold.roles[role].toLocaleString()} ${several[role]}`).join(", ");
    const tally = roles.length === 1 && fold.total > 1 ? `all ${several[roles[0]]}` : counted;
    const name = `${fold.total.toLocaleString()} more ${fold.side}`;
    const box = html("button", "node fold", html("span", "name", name), html("span", "note", tally));
    box.title = `${name}, ${tally}. ${fold.members.length ? "Unfold" : "These are counted, but too many to draw"}.`;
    if (!fold.members.length) box.ariaDisabled = "true";
    box.dataset.fold = fold.key;
    return box;
  }

  function arrow(link) {
    const group = svg("g", { class: `link to-${link.kind}`, "data-ends": `${link.from} ${link.to}` });
    group.append(svg("path", { class: "line", d: link.line }), svg("path", { class: "head", d: link.head }));
    if (link.skipped) group.append(svg("text", link.label, `via ${link.skipped.toLocaleString()} more`));
    return group;
  }

  class LineageGraph extends HTMLElement {
    connectedCallback() {
      if (this.data) return;
      this.data = JSON.parse(this.dataset.graph);
      if (!choices.has(this.dataset.address)) choices.set(this.dataset.address, { view: "graph", unfolded: [] });
      this.chosen = choices.get(this.dataset.address);
      this.stage = this.querySelector(".stage");
      this.panel = this.querySelector("#lineage-panel");
      this.sheet = this.stage.appendChild(html("div", "sheet"));
      this.camera = new LineageCamera(this.stage, this.sheet);
      this.addEventListener("click", (event) => this.click(event));
      this.addEventListener("keydown", (event) => this.key(event));
      this.stage.addEventListener("focusin", ({ target }) => this.focused(target));
      this.stage.addEventListener("pointerover", ({ target }) => this.trace(target.closest(".node")));
      this.placeFigures();
      this.show(this.chosen.view);
      if (this.chosen.node) this.open(this.chosen.node);
      this.takeOver(this.chosen.element);
      this.chosen.element = this;
      let width = this.clientWidth;
      new ResizeObserver(() => {
        if (!this.isConnected || width === this.clientWidth) return;
        width = this.clientWidth;
        requestAnimationFrame(() => this.frame());
      }).observe(this);
    }

    // A live refresh that brings the same graph must not undo the reader's pan and zoom.
    takeOver(earlier) {
      if (earlier?.dataset.graph !== this.dataset.graph || this.chosen.view !== "graph") return;
      this.stage.style.minHeight = earlier.stage.style.minHeight;
      this.camera.scale = earlier.camera.scale;
      this.camera.move(earlier.camera.x, earlier.camera.y);
    }

    placeFigures() {
      for (const template of this.querySelectorAll("template[data-figure]")) {
        for (const slot of document.querySelectorAll(`[data-plot="${template.dataset.figure}"]:empty`)) {
          slot.append(template.content.cloneNode(true));
          enhance(slot);
        }
        template.remove();
      }
    }

    show(view) {
      this.chosen.view = this.dataset.view = view;
      for (const button of this.querySelectorAll("[aria-pressed]")) button.ariaPressed = button.dataset.do === view;
      if (view !== "graph") return;
      this.draw();
      this.frame();
    }

    draw() {
      const { nodes, several } = this.data;
      const shown = nodes.filter((node) => !node.folded || this.chosen.unfolded.includes(node.key));
      const layout = (this.layout = LineageLayout.arrange(this.data, new Set(shown.map((node) => node.key))));
      const boxes = [...layout.nodes.map(nodeBox), ...layout.folds.map((fold) => foldBox(fold, several))];
      for (const box of boxes) {
        const { x, y, width, height } = this.boxOf(box);
        const pixels = { left: x - width / 2, top: y - height / 2, width, height };
        for (const [name, value] of Object.entries(pixels)) box.style[name] = `${value}px`;
        // One stop for Tab; the arrow keys do the rest.
        Object.assign(box, { type: "button", tabIndex: box === boxes[0] ? 0 : -1 });
      }
      boxes.sort((one, other) => this.boxOf(one).x - this.boxOf(other).x || this.boxOf(one).y - this.boxOf(other).y);
      const { width, height } = (this.camera.size = layout);
      const arrows = svg("svg", { width, height, "aria-hidden": true }, ...layout.links.toReversed().map(arrow));
      this.sheet.replaceChildren(arrows, ...boxes);
      this.querySelector("[data-do=fold]").hidden = !this.chosen.unfolded.length;
      this.mark();
    }

    boxOf(box) {
      return this.layout.box(box.dataset.node ?? box.dataset.fold);
    }

    resize(scale) {
      const height = Math.max(HEIGHT.least, Math.min(HEIGHT.most, this.layout.height * scale + 56));
      this.stage.style.minHeight = `${Math.min(height, innerHeight * 0.75)}px`;
    }

    frame() {
      if (this.chosen.view !== "graph") return;
      this.resize(Math.max(readableScale(), Math.min(1, (this.stage.clientWidth - 40) / this.layout.width)));
      const cause = this.layout.box(this.data.nodes[0].key);
      const asked = this.layout.box(this.data.nodes.find((node) => node.asked).key);
      const between = { x: (cause.x + asked.x) / 2, y: (cause.y + asked.y) / 2 };
      this.camera.fit(readableScale(), this.layout.box(this.chosen.node) ?? between);
      if (!this.chosen.node) this.camera.reveal(cause);
    }

    click(event) {
      const target = event.target.closest("[data-do], [data-node], [data-fold]");
      if (!target || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      if (target.dataset.node) return this.open(target.dataset.node, target);
      if (target.dataset.fold) return this.unfold(target.dataset.fold);
      const actions = {
        in: () => this.camera.zoom(1.25),
        out: () => this.camera.zoom(0.8),
        fit: () => this.camera.fit(),
        graph: () => this.show("graph"),
        list: () => this.show("list"),
        close: () => this.close(),
        fold: () => {
          this.chosen.unfolded = [];
          this.show("graph");
          this.sheet.querySelector("[tabindex='0']").focus();
        },
      };
      actions[target.dataset.do]();
    }

    key(event) {
      if (event.key === "Escape" && this.chosen.node) return this.close();
      const box = event.target.closest(".node");
      if (!box || event.ctrlKey || event.metaKey || event.altKey || !(event.key in ARROWS)) return;
      event.preventDefault();
      const [[right, down], here] = [ARROWS[event.key], this.boxOf(box)];
      const distance = (other) => {
        const [x, y] = [this.boxOf(other).x - here.x, this.boxOf(other).y - here.y];
        // Sideways goes to the next column, and up and down keep to this one, so that no box is out of reach.
        return x * right + y * down > 1 && (right || Math.abs(x) < 1) ? Math.abs(x) * 1000 + Math.abs(y) : Infinity;
      };
      const others = [...this.sheet.querySelectorAll(".node")].filter((other) => distance(other) < Infinity);
      others.sort((one, other) => distance(one) - distance(other))[0]?.focus({ preventScroll: true });
    }

    focused(box) {
      for (const other of this.sheet.querySelectorAll(".node")) other.tabIndex = other === box ? 0 : -1;
      if (box.matches(":focus-visible")) this.camera.reveal(this.boxOf(box));
      this.trace(box);
    }

    trace(box) {
      const key = box?.dataset.node ?? this.chosen.node;
      for (const link of this.sheet.querySelectorAll(".link")) {
        link.classList.toggle("traced", link.dataset.ends.split(" ").includes(key));
      }
    }

    unfold(key) {
      const fold = this.layout.folds.find((one) => one.key === key);
      const opened = fold.members.slice(0, UNFOLD_AT_ONCE);
      const status = this.querySelector("footer [aria-live]");
      status.textContent = opened.length ? `${opened.length} more shown.` : "These are too many to draw.";
      if (!opened.length) return;
      const [{ camera }, before] = [this, this.layout.box(fold.anchor)];
      this.chosen.unfolded.push(...opened);
      this.draw();
      this.resize(camera.scale);
      // The asset that they hang from stays where it was.
      const after = this.layout.box(fold.anchor);
      camera.move(camera.x + (before.x - after.x) * camera.scale, camera.y + (before.y - after.y) * camera.scale);
      for (const one of opened.toReversed()) camera.reveal(this.layout.box(one));
      this.sheet.querySelector(`[data-node="${opened[0]}"]`).focus({ preventScroll: true });
    }

    mark() {
      for (const one of this.querySelectorAll("[data-node]")) one.ariaExpanded = one.dataset.node === this.chosen.node;
      this.trace(null);
    }

    async open(key, opener) {
      const target = this.panel.lastElementChild;
      this.chosen.node = key;
      this.panel.hidden = false;
      target.replaceChildren(html("p", "hint busy", "Reading its evidence."));
      this.mark();
      if (this.chosen.view === "graph") this.camera.fit(this.camera.scale, this.layout.box(key));
      if (opener) this.panel.focus({ preventScroll: true });
      const address = `${this.dataset.address}?node=${key}`;
      const answer = await fetch(address, { headers: { "HX-Request": "true" } }).then((one) => one.text(), () => "");
      if (this.chosen.node !== key) return;
      const details = new DOMParser().parseFromString(answer, "text/html").querySelector(".node-details");
      const link = Object.assign(html("a", "", "Open it as a page."), { href: address });
      target.replaceChildren(details ?? html("p", "", "Its evidence could not be read. ", link));
      enhance(target);
      if (opener) (target.querySelector("h2") ?? target).scrollIntoView({ block: "nearest" });
    }

    close() {
      const among = this.chosen.view === "graph" ? this.sheet : this.querySelector(".lineage-list");
      const opener = among.querySelector(`[data-node="${this.chosen.node}"]`);
      this.chosen.node = undefined;
      this.panel.hidden = true;
      this.mark();
      if (this.chosen.view === "graph") this.camera.fit(this.camera.scale, opener ? this.boxOf(opener) : undefined);
      opener?.focus();
    }
  }

  customElements.define("lineage-graph", LineageGraph);
})();
