// Moves the eye around a light field's central view, so that depth and gloss show.

import { getImage } from "./api.js";

const MOST_STEPS = 3; // from the centre; a lenslet camera's outer views are dark
const LAP_MILLISECONDS = 1100;

/** Rows and columns from the centre, once around it. */
function lap(rows, columns) {
  const [down, across] = [rows, columns].map((views) => Math.min(views >> 1, MOST_STEPS));
  const count = 8 * Math.max(down, across, 1);
  const places = Array.from({ length: count }, (_, step) => {
    const angle = (2 * Math.PI * step) / count;
    return [Math.round(down * Math.sin(angle)), Math.round(across * Math.cos(angle))];
  });
  return places.map(([row, column]) => `view?row=${row}&column=${column}`);
}

/** Hands one view after another to `show`, until `signal` is aborted. */
export async function rock(index, [rows, columns], show, signal) {
  const addresses = lap(rows, columns);
  const views = new Map();
  for (const address of new Set(addresses)) views.set(address, await getImage(index, address));
  for (let step = 0; !signal.aborted; step++) {
    show(views.get(addresses[step % addresses.length]));
    await new Promise((resolve) => setTimeout(resolve, LAP_MILLISECONDS / addresses.length));
  }
}
