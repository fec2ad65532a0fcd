// Draws one screen on a canvas, zoomed and panned, with a heatmap and a pair of callipers.
// Boxes and points are in the screen's own pixels.

const CALLIPER = "#ffd65c";

export class Stage {
  picture = null;
  heatmap = null; // { picture, crop }
  crop = null; // or the whole screen
  brightness = 1;
  zoom = 1;
  pan = { x: 0, y: 0 };
  calliper = null; // [from, to]

  constructor(canvas) {
    this.canvas = canvas;
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  get box() {
    const { width, height } = this.picture;
    return this.crop ?? { left: 0, top: 0, right: width, bottom: height };
  }

  // From the screen's pixels to the canvas's CSS pixels.
  get matrix() {
    const { left, top, right, bottom } = this.box;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    return new DOMMatrix()
      .translate(width / 2 + this.pan.x, height / 2 + this.pan.y)
      .scale(this.zoom * Math.min(width / (right - left), height / (bottom - top)))
      .translate(-(left + right) / 2, -(top + bottom) / 2);
  }

  pointOf(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return this.matrix.inverse().transformPoint({ x: event.clientX - left, y: event.clientY - top });
  }

  zoomBy(factor) {
    const zoom = Math.min(16, Math.max(1, this.zoom * factor));
    this.pan = { x: (this.pan.x * zoom) / this.zoom, y: (this.pan.y * zoom) / this.zoom };
    this.zoom = zoom;
    this.draw();
  }

  draw() {
    const { canvas } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    if (!this.picture) return;
    const context = canvas.getContext("2d");
    const { left, top, right, bottom } = this.box;
    context.setTransform(new DOMMatrix().scale(devicePixelRatio).multiply(this.matrix));
    context.rect(left, top, right - left, bottom - top);
    context.clip();
    context.drawImage(this.picture, 0, 0);
    if (this.heatmap) context.drawImage(this.heatmap.picture, this.heatmap.crop.left, this.heatmap.crop.top);
    canvas.style.filter = `brightness(${this.brightness})`;
    if (this.calliper) this.#drawCalliper(context);
  }

  #drawCalliper(context) {
    const unit = 1 / this.matrix.a;
    context.beginPath();
    for (const { x, y } of this.calliper) context.lineTo(x, y);
    for (const { x, y } of this.calliper) {
      context.moveTo(x - 7 * unit, y);
      context.lineTo(x + 7 * unit, y);
      context.moveTo(x, y - 7 * unit);
      context.lineTo(x, y + 7 * unit);
    }
    context.strokeStyle = CALLIPER;
    context.lineWidth = 1.5 * unit;
    context.stroke();
  }
}
