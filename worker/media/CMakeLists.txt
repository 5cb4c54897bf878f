vt_library(vt_media DEPS vt_common vt::ffmpeg)
