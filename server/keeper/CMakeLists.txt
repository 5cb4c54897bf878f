vt_program(vt-keeper DEPS vt_common vt_proto_state)
