// Turns the planes of a map into see-through pictures to lay over the view.

export const UNPAINTED = 255;
const OTHER = 0;
const TINT = 115; // opacity, of 255
const OUTLINE = 165;
const HATCHING = 150;
const FADE = 0.15; // Hatching fades in over this range of probability.

const COLOURS = [
  [255, 150, 20],
  [40, 200, 90],
  [30, 110, 255],
  [70, 225, 245],
  [245, 50, 110],
  [165, 85, 255],
  [250, 235, 50],
  [0, 140, 135],
  [255, 160, 215],
  [150, 85, 35],
  [185, 255, 150],
  [130, 20, 70],
];

/** For the class with this value in the table. Later rounds of the colours are darker or lighter. */
export function classColour(value) {
  const place = (value + 254) % 255; // Classes usually count from 1.
  const round = Math.floor(place / COLOURS.length) % 3;
  const shade = (level) => Math.round([level, 0.55 * level, 128 + level / 2][round]);
  return COLOURS[place % COLOURS.length].map(shade);
}

function layer([width, height], fill) {
  const pixels = new ImageData(width, height);
  const put = (at, colour, opacity) => {
    pixels.data[4 * at] = colour[0];
    pixels.data[4 * at + 1] = colour[1];
    pixels.data[4 * at + 2] = colour[2];
    pixels.data[4 * at + 3] = opacity;
  };
  fill(put, width * height);
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

function isEdge(plane, at, width) {
  const value = plane[at];
  const x = at % width;
  return (
    (x > 0 && plane[at - 1] !== value) ||
    (x < width - 1 && plane[at + 1] !== value) ||
    (at >= width && plane[at - width] !== value) ||
    (at + width < plane.length && plane[at + width] !== value)
  );
}

/** Each region in its class's colour, with an outline. "Other" stays clear. */
export function tintLayer({ size, labels }, colours) {
  return layer(size, (put, area) => {
    for (let at = 0; at < area; at++) {
      if (labels[at] === OTHER) continue;
      put(at, colours[labels[at]], isEdge(labels, at, size[0]) ? OUTLINE : TINT);
    }
  });
}

/** White where the model is unsure. The stage cuts it into stripes. */
export function doubtLayer({ size, confidence, isTaught }) {
  // A taught model has few classes and no calibration, so its probabilities run higher.
  const sure = isTaught ? 0.8 : 0.5;
  const white = [255, 255, 255];
  return layer(size, (put, area) => {
    for (let at = 0; at < area; at++) {
      const doubt = Math.min(1, (sure - confidence[at] / 255) / FADE);
      if (doubt > 0) put(at, white, HATCHING * doubt);
    }
  });
}

/** Strokes in full colour, with a dark rim that sets them off from their own tint. */
export function strokeLayer({ size, strokes }, colours) {
  const rim = [16, 16, 16];
  let painted = 0;
  for (const value of strokes) painted += value !== UNPAINTED;
  // A full mask would hide the picture.
  const opacity = painted > strokes.length / 2 ? 110 : 235;
  return layer(size, (put, area) => {
    for (let at = 0; at < area; at++) {
      const colour = colours[strokes[at]];
      if (colour) put(at, isEdge(strokes, at, size[0]) ? rim : colour, opacity);
    }
  });
}

/** The fraction of the picture that each label covers. */
export function shares({ labels, classes }) {
  const counts = new Uint32Array(classes.length);
  for (const label of labels) counts[label]++;
  return Array.from(counts, (count) => count / labels.length);
}
