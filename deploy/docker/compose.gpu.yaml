# Added to compose.yaml, this gives the jobs all GPUs. It needs NVIDIA's Container Toolkit.
services:
  vtrain:
    build: {target: worker-cuda}
    deploy:
      resources:
        reservations:
          devices:
            # `utility` brings NVML.
            - {driver: nvidia, count: all, capabilities: [gpu, compute, utility]}
