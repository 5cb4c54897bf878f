# cmake -DPROGRAM=PREFIX/bin/NAME -P this: points a program at PREFIX/lib/vtrain, and only there.
# INSTALL_RPATH cannot, because the compiler adds its own environment to whatever it links.
file(RPATH_SET FILE "${PROGRAM}" NEW_RPATH "$ORIGIN/../lib/vtrain/lib")
