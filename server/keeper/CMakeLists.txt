vt_program(vt-keeper DEPS vt_launch CLI11::CLI11)
