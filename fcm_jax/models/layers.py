"""The parts of FCM: the shallow CNN and the bidirectional LSTM."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from fcm_jax.models import backend, convolution, initializers
from fcm_jax.models.config import Activation

HIDDEN = 128
GATES = 4 * HIDDEN
FIRST_WIDTH = 8


def hard_sigmoid(x: Array) -> Array:
    """Keras 2's, which the paper used. JAX's and Keras 3's has a slope of 1/6."""
    return jnp.clip(0.2 * x + 0.5, 0, 1)


class ShallowCNN(nn.Module):
    """The paper's figure 2: 5x5 convolutions of stride 2, each twice as wide as the last."""

    layers: int
    paper_init: bool
    dtype: Any
    first: int = 0
    """The layer to start at, for pictures whose resolution has been halved so many times."""

    @nn.compact
    def __call__(self, pixels: UInt8[Array, "B H W 3"]) -> Float[Array, "B h w C"]:
        kernels, biases, channels = [], [], 3
        for layer in range(self.first, self.layers):
            width, init = FIRST_WIDTH * 2**layer, initializers.filters(layer, self.paper_init)
            kernels.append(self.param(f"kernel_{layer}", init, (5, 5, channels, width)))
            biases.append(self.param(f"bias_{layer}", nn.initializers.zeros, (width,)))
            channels = width
        if backend.is_tuned():
            from fcm_jax.models.cpu import primitive  # only FCM on a CPU needs llvmlite

            return primitive.cnn(pixels, kernels, biases)
        return convolution.cnn(
            pixels, *jax.tree.map(lambda w: w.astype(self.dtype), (kernels, biases))
        )


class Cell(nn.Module):
    """One LSTM step, with gates in Keras's order: input, forget, candidate, output.

    It takes the view's share of the gates ready made, so that a view is projected once however
    many slices hold it. On feature maps its matrix is a 1x1 convolution: a ConvLSTM cell.
    """

    activation: Activation

    @nn.compact
    def __call__(
        self, state: tuple[Array, Array], from_view: Float[Array, "... gates"]
    ) -> tuple[tuple[Array, Array], None]:
        memory, hidden = state
        activation = {"tanh": jnp.tanh, "relu": nn.relu}[self.activation]
        kernel = self.param("kernel", nn.initializers.xavier_uniform(), (HIDDEN, GATES))
        write, keep, candidate, show = jnp.split(from_view + hidden @ kernel, 4, axis=-1)
        memory = hard_sigmoid(keep) * memory + hard_sigmoid(write) * activation(candidate)
        return (memory, hard_sigmoid(show) * activation(memory)), None


class BiLSTM(nn.Module):
    """The paper's figure 3: each direction's state once it has seen every view of a slice."""

    activation: Activation

    @nn.compact
    def __call__(self, gates: Float[Array, "N ... 2*gates"]) -> Float[Array, "... 2*hidden"]:
        zeros = jnp.zeros((*gates.shape[1:-1], HIDDEN), gates.dtype)
        shared: Any = {"variable_broadcast": "params", "split_rngs": {"params": False}}
        scan = nn.scan(Cell, **shared, unroll=len(gates))
        forward, backward = jnp.split(gates, 2, -1)
        states = []
        # Reversed here and not by the scan, which the ONNX converter cannot do.
        for name, steps in (("forward", forward), ("backward", backward[::-1])):
            (_, hidden), _ = scan(self.activation, name=name)((zeros, zeros), steps)
            states.append(hidden)
        return jnp.concatenate(states, axis=-1)
