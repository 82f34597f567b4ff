// Requests to the server. A failure becomes an Error with a message for the user.

const STOPPED = "fcm paint is not answering. Finished strokes are saved; start it again to go on.";

async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error(STOPPED);
  });
  if (!response.ok) {
    const body = await response.json().catch(() => ({}));
    throw new Error(body.error ?? `The server failed (${response.status}). See its terminal.`);
  }
  return response;
}

export async function getJson(address) {
  return (await request(address)).json();
}

/** Has the server do something, and gives its result. */
export async function act(name, values = {}) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(values) };
  return (await (await request(`actions/${name}`, options)).json()).result;
}

export async function getImage(index, what) {
  return createImageBitmap(await (await request(`pictures/${index}/${what}`)).blob());
}

/** What the server says of a picture, with planes of a byte a pixel: labels, confidence, strokes. */
export async function getMap(index, useViews) {
  const response = await request(`pictures/${index}/map${useViews ? "" : "?center_only"}`);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const start = bytes.indexOf("\n".charCodeAt(0)) + 1;
  const about = JSON.parse(new TextDecoder().decode(bytes.subarray(0, start)));
  const area = about.size[0] * about.size[1];
  const plane = (number) => bytes.subarray(start + number * area, start + (number + 1) * area);
  return { ...about, labels: plane(0), confidence: plane(1), strokes: plane(2) };
}
