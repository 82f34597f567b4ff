"""Maps of video: steady from frame to frame, and written as they come."""
