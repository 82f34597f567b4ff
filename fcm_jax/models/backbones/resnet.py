"""ResNet (He et al. 2016) as torchvision builds it, with batch-norm statistics held constant."""

from flax import linen as nn
from jaxtyping import Array, Float

from fcm_jax.models.backbones.interface import BackboneModule, Features, Images, standardise
from fcm_jax.models.backbones.layers import centred_conv


class ResNet(BackboneModule):
    """The descriptor is the mean of the last stage's map."""

    depths: tuple[int, ...]
    bottleneck: bool

    @nn.compact
    def __call__(self, images: Images) -> Features:
        x = nn.relu(_ConvNorm(64, size=7, step=2, name="stem")(standardise(images)))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, depth in enumerate(self.depths):
            for index in range(depth):
                step = 2 if stage and not index else 1
                x = _Block(64 << stage, step, self.bottleneck, name=f"block{stage + 1}_{index}")(x)
        return Features(x.mean(axis=(1, 2)), x)


class _Block(nn.Module):
    width: int
    step: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B h w c"]:
        if self.bottleneck:
            layers = [(self.width, 1, 1), (self.width, 3, self.step), (4 * self.width, 1, 1)]
        else:
            layers = [(self.width, 3, self.step), (self.width, 3, 1)]
        y = _ConvNorm(*layers[0], name="conv1")(x)
        for number, layer in enumerate(layers[1:], 2):
            y = _ConvNorm(*layer, name=f"conv{number}")(nn.relu(y))
        if y.shape != x.shape:
            x = _ConvNorm(y.shape[-1], 1, self.step, name="shortcut")(x)
        return nn.relu(x + y)


class _ConvNorm(nn.Module):
    """A convolution, then the scale and bias that batch norm comes to at test time."""

    width: int
    size: int
    step: int

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B h w c"]:
        x = centred_conv(self.width, self.size, self.step, use_bias=False, name="conv")(x)
        scale = self.param("scale", nn.initializers.ones, (self.width,))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return x * scale[None, None, None] + bias[None, None, None]
