# From the checkout's root, with BuildKit:
#   docker build -f deploy/docker/Dockerfile --target TARGET -t vtrain-TARGET .
# TARGET is coordinator, worker-cpu or worker-cuda.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*

# ./dev fetches its own toolchain. That and ccache stay in a cache mount between builds.
FROM base AS source
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl \
    && rm -rf /var/lib/apt/lists/*
ARG VT_JOBS
WORKDIR /src
COPY . .

FROM source AS build-coordinator
RUN --mount=type=cache,target=/root/.cache/vtrain,sharing=locked \
    ./dev install /opt/vtrain coordinator

FROM source AS build-cpu
RUN --mount=type=cache,target=/root/.cache/vtrain,sharing=locked \
    ./dev install /opt/vtrain cpu

FROM source AS build-cuda
RUN --mount=type=cache,target=/root/.cache/vtrain,sharing=locked \
    ./dev install /opt/vtrain cuda

FROM base AS runtime
# A new volume takes its owner from the folder on which it is mounted.
RUN groupadd --gid 65532 vtrain \
    && useradd --no-log-init --uid 65532 --gid 65532 --create-home vtrain \
    && install -d -o 65532 -g 65532 /var/lib/vtrain
ENV PATH=/opt/vtrain/bin:$PATH
USER 65532:65532
WORKDIR /home/vtrain
EXPOSE 7070
CMD ["vt-server", "--help"]

FROM runtime AS coordinator
COPY --from=build-coordinator /opt/vtrain /opt/vtrain

FROM runtime AS worker-cuda
COPY --from=build-cuda /opt/vtrain /opt/vtrain
# The driver comes from the host: through NVIDIA's container toolkit, or mounted at that path.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

FROM runtime AS worker-cpu
COPY --from=build-cpu /opt/vtrain /opt/vtrain
