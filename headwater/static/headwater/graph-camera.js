// Pans and zooms a sheet inside a stage. The wheel and a vertical swipe stay the page's.
"use strict";

class LineageCamera {
  static MARGIN = 20;
  x = 0;
  y = 0;
  scale = 1;
  size = { width: 1, height: 1 };

  constructor(stage, sheet) {
    Object.assign(this, { stage, sheet });
    stage.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    stage.addEventListener("pointerdown", (event) => this.drag(event));
    // The click that ends a drag chooses nothing.
    stage.addEventListener("click", (event) => this.dragged && event.detail && event.stopPropagation(), true);
  }

  wheel(event) {
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = this.stage.getBoundingClientRect();
      const amount = Math.max(-25, Math.min(25, event.deltaY));
      this.zoom(Math.exp(-amount / 120), event.clientX - left, event.clientY - top);
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.move(this.x - event.deltaX, this.y);
    else return;
    event.preventDefault();
  }

  drag(down) {
    if (down.button || !down.isPrimary) return;
    const { x, y } = this;
    const ending = new AbortController();
    const options = { signal: ending.signal };
    const follow = (event) => {
      const [right, below] = [event.clientX - down.clientX, event.clientY - down.clientY];
      this.dragged ||= Math.hypot(right, below) > 5;
      if (this.dragged && event.isPrimary) this.move(x + right, y + below);
    };
    this.dragged = false;
    addEventListener("pointermove", follow, options);
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => ending.abort(), options);
  }

  // Some of the sheet always stays in sight.
  move(x, y) {
    const within = (at, room, length) => Math.max(80 - length * this.scale, Math.min(room - 80, at));
    this.x = within(x, this.stage.clientWidth, this.size.width);
    this.y = within(y, this.stage.clientHeight, this.size.height);
    this.sheet.style.transform = `translate(${Math.round(this.x)}px, ${Math.round(this.y)}px) scale(${this.scale})`;
  }

  zoom(factor, x = this.stage.clientWidth / 2, y = this.stage.clientHeight / 2) {
    const before = this.scale;
    this.scale = Math.max(Math.min(0.25, this.fitting()), Math.min(2, before * factor));
    this.move(x - ((x - this.x) * this.scale) / before, y - ((y - this.y) * this.scale) / before);
  }

  fitting() {
    const { clientWidth, clientHeight } = this.stage;
    const margins = 2 * LineageCamera.MARGIN;
    return Math.min(1, (clientWidth - margins) / this.size.width, (clientHeight - margins) / this.size.height);
  }

  // All of it; or if that takes less than the `least` scale, as much as fits around a point.
  fit(least = 0, around = { x: 0, y: 0 }) {
    const { MARGIN } = LineageCamera;
    this.scale = Math.max(least, this.fitting());
    const place = (room, length, at) => {
      const spare = room - length * this.scale;
      return spare >= MARGIN ? spare / 2 : Math.max(spare - MARGIN, Math.min(MARGIN, room / 2 - at * this.scale));
    };
    const { clientWidth, clientHeight } = this.stage;
    this.move(place(clientWidth, this.size.width, around.x), place(clientHeight, this.size.height, around.y));
  }

  reveal(box) {
    const { MARGIN } = LineageCamera;
    const place = (at, room, centre, length) =>
      Math.max(MARGIN - (centre - length / 2) * this.scale, Math.min(at, room - MARGIN - (centre + length / 2) * this.scale));
    const { clientWidth, clientHeight } = this.stage;
    this.move(place(this.x, clientWidth, box.x, box.width), place(this.y, clientHeight, box.y, box.height));
  }
}
