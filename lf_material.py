"""Lets `tfds build lf_material` find the dataset from the repository's root."""

from fcm_jax.data.tfds import builder


class LfMaterial(builder.CommandLineBuilder):
    """The light-field material dataset. See datasets/lf_material/README.md."""
