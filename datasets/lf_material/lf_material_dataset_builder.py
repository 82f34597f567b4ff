"""What `tfds build lf_material` loads when it is run from datasets/."""

from fcm_jax.data.tfds import builder


class LfMaterial(builder.CommandLineBuilder):
    """The light-field material dataset of Wang et al., ECCV 2016."""
