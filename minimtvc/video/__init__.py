"""From a video file to frames to features. This needs the `video` extra."""
