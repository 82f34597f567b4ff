"""The light-field material dataset: its download, its TFDS builder and its builds."""
