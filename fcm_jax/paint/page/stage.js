// The canvas: draws the picture and its layers, zooms and moves, and collects strokes.

const MARGIN = 14; // around a fitted picture, in screen pixels
const MOST_ZOOM = 32;

function stripes() {
  const tile = new OffscreenCanvas(8, 8);
  const context = tile.getContext("2d");
  context.lineWidth = 1.5;
  for (const shift of [-8, 0, 8]) {
    context.moveTo(shift - 1, 9);
    context.lineTo(shift + 9, -1);
  }
  context.stroke();
  return tile;
}

export class Stage {
  /** The picture's width and height. Points and stroke widths are in its pixels. */
  size = null;
  /** `base` is the view, which may have a scale below it. The others are stretched to `size`. */
  layers = {};
  /** The brush's width on the screen and its CSS colour, or null while painting is off. */
  brush = null;
  /** Strokes that the layers do not show yet. */
  pending = [];
  /** While this is set, the left button moves the picture. */
  isGrabbing = false;

  #canvas;
  #listeners;
  #scratch = new OffscreenCanvas(1, 1);
  #stripes = stripes();
  #view = { x: 0, y: 0, scale: 1 };
  #isFitted = true;
  #pointer = null;
  #stroke = null;
  #isDragging = false;
  #isDrawDue = false;

  /** `onStroke` gets each finished stroke, and `onPoint` is called when the pointer moves. */
  constructor(canvas, listeners) {
    this.#canvas = canvas;
    this.#listeners = listeners;
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.draw())).observe(canvas);
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("lostpointercapture", () => this.#release());
    canvas.addEventListener("pointerleave", () => this.#point(null));
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
      this.zoom(Math.exp(-pixels / 500), [event.offsetX, event.offsetY]);
    });
  }

  /** The point of the picture that is under the pointer, if any. */
  get pointed() {
    return this.#pointer && this.size && this.#inPicture(this.#pointer);
  }

  /** Begins with another picture, or with none. */
  show(base) {
    this.size = base && [base.width, base.height];
    this.layers = { base };
    this.pending = [];
    this.#stroke = null;
    this.fit();
  }

  fit() {
    this.#isFitted = true;
    if (this.size) {
      const scale = this.#fittingScale();
      const x = (this.#canvas.clientWidth - scale * this.size[0]) / 2;
      const y = (this.#canvas.clientHeight - scale * this.size[1]) / 2;
      this.#view = { x, y, scale };
    }
    this.draw();
  }

  /** Keeps the point `[x, y]` of the canvas where it is. */
  zoom(factor, [x, y] = [this.#canvas.clientWidth / 2, this.#canvas.clientHeight / 2]) {
    if (!this.size) return;
    const scale = Math.min(this.#view.scale * factor, MOST_ZOOM);
    if (scale <= this.#fittingScale()) return this.fit();
    const change = scale / this.#view.scale;
    this.#view = { x: x - (x - this.#view.x) * change, y: y - (y - this.#view.y) * change, scale };
    this.#isFitted = false;
    this.draw();
  }

  /** At the next frame, however often it is called. */
  draw() {
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    requestAnimationFrame(() => {
      this.#isDrawDue = false;
      this.#render();
    });
  }

  #fittingScale() {
    const { clientWidth, clientHeight } = this.#canvas;
    const room = [clientWidth - 2 * MARGIN, clientHeight - 2 * MARGIN];
    return Math.max(0.01, Math.min(room[0] / this.size[0], room[1] / this.size[1]));
  }

  #inPicture([x, y]) {
    return [(x - this.#view.x) / this.#view.scale, (y - this.#view.y) / this.#view.scale];
  }

  #press(event) {
    if (!this.size || !event.isPrimary) return;
    this.#canvas.setPointerCapture(event.pointerId);
    if (event.button !== 0 || this.isGrabbing || !this.brush) {
      this.#isDragging = true;
    } else {
      const width = Math.max(1, Math.round(this.brush.width / this.#view.scale));
      this.#stroke = { ...this.brush, width, points: [] };
    }
    this.#pointer = [event.offsetX, event.offsetY];
    this.#move(event);
  }

  #move(event) {
    if (!this.size || !event.isPrimary) return;
    const at = [event.offsetX, event.offsetY];
    if (this.#isDragging && this.#pointer) {
      this.#view.x += at[0] - this.#pointer[0];
      this.#view.y += at[1] - this.#pointer[1];
      this.#isFitted = false;
    }
    this.#stroke?.points.push(this.#inPicture(at).map(Math.floor));
    this.#point(at);
  }

  #point(at) {
    this.#pointer = at;
    this.#listeners.onPoint();
    this.draw();
  }

  #release() {
    const stroke = this.#stroke;
    this.#stroke = null;
    this.#isDragging = false;
    if (stroke) this.#listeners.onStroke(stroke);
  }

  /** Clears a canvas, and sets it to draw in the picture's pixels. */
  #begin(canvas) {
    const ratio = devicePixelRatio;
    const width = Math.max(1, Math.round(this.#canvas.clientWidth * ratio));
    const height = Math.max(1, Math.round(this.#canvas.clientHeight * ratio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    const { x, y, scale } = this.#view;
    context.reset();
    context.setTransform(ratio * scale, 0, 0, ratio * scale, ratio * x, ratio * y);
    return context;
  }

  #render() {
    const context = this.#begin(this.#canvas);
    const { base, tint, doubt, strokes } = this.layers;
    if (!base) return;
    const lay = (paint) => {
      paint(this.#begin(this.#scratch));
      context.save();
      context.resetTransform();
      context.drawImage(this.#scratch, 0, 0);
      context.restore();
    };

    // A picture with a scale below it is shrunk to the view's height.
    const shrink = this.size[1] / base.height;
    const left = (this.size[0] * (1 - shrink)) / 2;
    context.drawImage(base, left, 0, this.size[0] * shrink, this.size[1]);
    if (tint) {
      // Half of the picture's own colour goes, or it would be taken for a class's.
      context.save();
      context.globalCompositeOperation = "saturation";
      context.fillStyle = "#8888";
      context.fillRect(0, 0, ...this.size);
      context.restore();
      context.drawImage(tint, 0, 0, ...this.size);
    }
    if (doubt) lay((scratch) => this.#drawHatching(scratch, doubt));
    lay((scratch) => this.#drawStrokes(scratch, strokes));
    if (this.#pointer && this.brush && !this.isGrabbing) this.#drawCursor(context);
  }

  /** The stripes keep their size on the screen at any zoom. */
  #drawHatching(context, doubt) {
    context.drawImage(doubt, 0, 0, ...this.size);
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.globalCompositeOperation = "destination-in";
    context.fillStyle = context.createPattern(this.#stripes, "repeat");
    context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  }

  #drawStrokes(context, saved) {
    context.rect(0, 0, ...this.size);
    context.clip();
    if (saved) context.drawImage(saved, 0, 0, ...this.size);
    context.lineCap = context.lineJoin = "round";
    for (const stroke of [...this.pending, this.#stroke].filter(Boolean)) {
      context.globalCompositeOperation = stroke.colour ? "source-over" : "destination-out";
      context.strokeStyle = stroke.colour ?? "black";
      context.lineWidth = stroke.width;
      context.beginPath();
      context.moveTo(stroke.points[0][0] + 0.49, stroke.points[0][1] + 0.5);
      for (const [x, y] of stroke.points) context.lineTo(x + 0.5, y + 0.5);
      context.stroke();
    }
  }

  #drawCursor(context) {
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.beginPath();
    context.arc(...this.#pointer, this.brush.width / 2, 0, 2 * Math.PI);
    for (const [colour, width] of [["#000a", 3], [this.brush.colour ?? "white", 1.5]]) {
      context.strokeStyle = colour;
      context.lineWidth = width;
      context.stroke();
    }
  }
}
