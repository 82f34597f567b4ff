"""The TFDS dataset folder of `lf_material`."""
