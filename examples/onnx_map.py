"""Makes a material map with an exported model, NumPy, Pillow and ONNX Runtime alone.

fcm export --out model.onnx
python examples/onnx_map.py model.onnx photo.jpg map.png

For a model of several views, the picture is a lenslet image, and a last argument gives its views
per side.
"""

import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def main(model: str, picture: str, out: str, grid: str = "1") -> None:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    stored = session.get_modelmeta().custom_metadata_map
    about = {
        key: json.loads(stored[key]) for key in ("labels", "colours", "cell_size", "view_positions")
    }
    shape = session.get_inputs()[0].shape
    height, width = shape[-3:-1]

    lenslet = np.asarray(ImageOps.exif_transpose(Image.open(picture)).convert("RGB"))
    n, positions = int(grid), np.array(about["view_positions"])
    if n <= positions.max():
        sys.exit(
            f"Give a lenslet image of {positions.max() + 1} or more views per side, and its grid."
        )
    positions += n // 2 - positions.max() // 2
    views = [Image.fromarray(lenslet[row::n, column::n]) for row, column in positions]
    pixels = np.array([view.resize((width, height)) for view in views]).reshape(shape)
    [cells] = session.run(None, {"pixels": pixels})[0]

    # The last cells may reach past the picture, so only the part that lies on it is enlarged.
    cell_height, cell_width = about["cell_size"]
    box = 0, 0, min(width / cell_width, cells.shape[1]), min(height / cell_height, len(cells))
    planes = (Image.fromarray(plane) for plane in np.moveaxis(cells, -1, 0).copy())
    large = [plane.resize(views[0].size, Image.Resampling.BILINEAR, box) for plane in planes]
    labels = np.argmax(large, 0).astype(np.uint8)

    image = Image.fromarray(labels)
    image.putpalette(np.array(about["colours"], np.uint8).tobytes())
    image.save(out)
    shares = np.bincount(labels.ravel()) / labels.size
    for label in np.argsort(-shares)[: np.count_nonzero(shares)]:
        print(f"{about['labels'][label]}: {shares[label]:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (4, 5) else sys.exit(__doc__)
