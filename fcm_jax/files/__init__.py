"""From the bytes of files to pictures, light fields, masks and frames."""
