"""`fcm paint`: strokes in a browser teach the segmenter new classes."""
