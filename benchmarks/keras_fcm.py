"""FCM in Keras, from the paper and from Keras's own layers: the reference for parity and speed."""

from typing import Any

import keras
import numpy as np


@keras.saving.register_keras_serializable()
def keras2_hard_sigmoid(x: Any) -> Any:
    return keras.ops.clip(0.2 * x + 0.5, 0, 1)


def build(
    views: int = 7, size: int = 128, classes: int = 12, activation: str = "tanh", layers: int = 4
) -> keras.Model:
    """Takes the 4N - 3 views of the slices, row by row, on the scale 0 to 255."""
    n, middle = views, views // 2
    slices = [
        [(middle, i) for i in range(n)],
        [(i, i) for i in range(n)],
        [(i, middle) for i in range(n)],
        [(i, n - 1 - i) for i in range(n)],
    ]
    distinct = sorted({view for views_of_slice in slices for view in views_of_slice})
    order = [distinct.index(view) for views_of_slice in slices for view in views_of_slice]

    inputs = keras.Input((len(distinct), size, size, 3))
    x = (keras.ops.reshape(inputs, (-1, size, size, 3)) - 128) / 64
    for layer in range(layers):
        x = keras.layers.Conv2D(8 * 2**layer, 5, 2, "same", activation="relu", name=f"c{layer}")(x)
    width = int(np.prod(x.shape[1:]))
    x = keras.ops.take(keras.ops.reshape(x, (-1, len(distinct), width)), order, axis=1)
    lstm = keras.layers.LSTM(128, activation=activation, recurrent_activation=keras2_hard_sigmoid)
    x = keras.layers.Bidirectional(lstm, name="lstm")(keras.ops.reshape(x, (-1, n, width)))
    x = keras.layers.Dense(256, "relu", name="reduce")(keras.ops.reshape(x, (-1, 1024)))
    return keras.Model(inputs, keras.layers.Dense(classes, name="classify")(x))


def weights_from_flax(params: dict[str, Any]) -> list[np.ndarray]:
    """This project's parameters, or their gradients, in the order of `model.weights`."""
    cnn, gates = params["cnn"], params["gates"]
    weights = [cnn[f"{kind}_{i}"] for i in range(len(cnn) // 2) for kind in ("kernel", "bias")]
    for direction, half in (("forward", slice(0, 512)), ("backward", slice(512, 1024))):
        recurrent = params["lstm"][direction]["kernel"]
        weights += [gates["kernel"][:, half], recurrent, gates["bias"][half]]
    weights += [
        params[name][kind] for name in ("reduce", "classify") for kind in ("kernel", "bias")
    ]
    return [np.asarray(weight) for weight in weights]
