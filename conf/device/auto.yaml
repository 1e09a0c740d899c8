name: auto  # the CPU, unless there are large images and a GPU
