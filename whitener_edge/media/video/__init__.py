"""Reading video files with FFmpeg, and the pixel formats and codecs of video."""
