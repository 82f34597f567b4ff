"""What suits the backend: XLA's options, and how much to compute at once."""

import math

import jax

# On a CPU, activations for more pixels than this fall out of the caches.
_CPU_PIXELS = 100 * 128 * 128
_CNN_PARTS = 4


def compiler_options() -> dict[str, str]:
    """For `jax.jit`: keeps convolutions away from YNNPACK, which runs ours at half speed."""
    if jax.__version_info__ >= (0, 13):  # the option is experimental, and an unknown one is fatal
        return {}
    return {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}


def micro_batch_limit(pixels_per_example: int) -> int | None:
    """The most examples to give one device at a time. Accelerators take a whole batch."""
    return max(1, _CPU_PIXELS // pixels_per_example) if jax.default_backend() == "cpu" else None


def cnn_parts(examples: int, pixels_per_example: int) -> int:
    """In how many parts the CNN takes a micro-batch.

    On a CPU it is fastest on few examples at a time, and the gates' large matrix on many.
    """
    limit = micro_batch_limit(_CNN_PARTS * pixels_per_example)
    return min(math.ceil(examples / limit), _CNN_PARTS) if limit else 1
