// Zooming and moving, by mouse, touch and keyboard. A plain wheel or swipe is left to scroll the page.

const MOST_ZOOM = 16,
  REST_MS = 150;

// `x` and `y` are how far the picture has moved, in widths and heights of a panel. A picture that `isMoving` may be rough.
class Camera {
  zoom = 1;
  x = 0;
  y = 0;
  isMoving = false;

  constructor(svg, onMove, onPick) {
    Object.assign(this, { svg, onMove });
    svg.addEventListener(
      "wheel",
      event => {
        if (!event.ctrlKey && !event.metaKey) return;
        event.preventDefault();
        this.startMoving();
        this.zoomBy(Math.exp(-clamp(event.deltaY, -30, 30) / 100), this.locate(event));
      },
      { passive: false },
    );
    svg.addEventListener("keydown", event => {
      const step = { ArrowLeft: [0.1, 0], ArrowRight: [-0.1, 0], ArrowUp: [0, 0.1], ArrowDown: [0, -0.1] }[event.key];
      const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 1 / MOST_ZOOM }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
      event.preventDefault();
      if (event.repeat) this.startMoving();
      if (step) this.moveBy(...step);
      else this.zoomBy(factor);
    });
    this.followPointers(onPick);
  }

  // One pointer drags, two pinch, and one that has not moved picks.
  followPointers(onPick) {
    const { svg } = this,
      pointers = new Map(),
      apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    let picked, travel;
    svg.addEventListener("pointerdown", event => {
      if (event.button) return;
      pointers.set(event.pointerId, event);
      svg.setPointerCapture(event.pointerId);
      [picked, travel] = [event.target.closest("[data-variable]")?.dataset.variable, pointers.size > 1 ? Infinity : 0];
    });
    svg.addEventListener("pointermove", event => {
      const last = pointers.get(event.pointerId),
        other = [...pointers.values()].find(each => each !== last);
      if (!last || (travel === 0 && apart(event, last) < 5)) return;
      pointers.set(event.pointerId, event);
      travel += apart(event, last);
      this.startMoving();
      const { width, height } = this.locate(event);
      if (other) this.zoomBy(apart(event, other) / (apart(last, other) || 1), this.locate(other));
      else this.moveBy((event.clientX - last.clientX) / width, (event.clientY - last.clientY) / height);
    });
    svg.addEventListener(
      "pointerup",
      event => pointers.delete(event.pointerId) && travel === 0 && picked && onPick(+picked),
    );
    svg.addEventListener("pointercancel", event => pointers.delete(event.pointerId));
  }

  startMoving() {
    this.isMoving = true;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => Object.assign(this, { isMoving: false }).onMove(), REST_MS);
  }

  // Where an event is, from the centre of the nearest panel.
  locate({ clientX, clientY }) {
    const point = new DOMPoint(clientX, clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    const places = [...this.svg.querySelectorAll(".panel")].map(panel => {
      const [x, y, width, height] = ["x", "y", "width", "height"].map(name => +panel.getAttribute(name));
      return { x: (point.x - x) / width - 0.5, y: (point.y - y) / height - 0.5, width, height };
    });
    return places.sort((a, b) => Math.hypot(a.x, a.y) - Math.hypot(b.x, b.y))[0] ?? { x: 0, y: 0, width: 1, height: 1 };
  }

  zoomBy(factor, about = { x: 0, y: 0 }) {
    const growth = clamp(this.zoom * factor, 1, MOST_ZOOM) / this.zoom;
    this.zoom *= growth;
    if (factor < 1 && this.zoom < 1.001) this.reset();
    else this.moveBy((this.x - about.x) * (growth - 1), (this.y - about.y) * (growth - 1));
  }

  // The picture's rim can reach the panel's centre, and go no further.
  moveBy(x, y) {
    [this.x, this.y] = [this.x + x, this.y + y].map(shift => clamp(shift, -0.45 * this.zoom, 0.45 * this.zoom));
    this.onMove();
  }

  reset() {
    Object.assign(this, { zoom: 1, x: 0, y: 0 }).onMove();
  }
}
