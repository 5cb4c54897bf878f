foreach(folder kernels nn models parallel optim)
  add_subdirectory(${folder})
endforeach()
