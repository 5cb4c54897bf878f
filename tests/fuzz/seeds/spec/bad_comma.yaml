, "clip": 1
