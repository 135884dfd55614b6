# The image of the server on Kubernetes, of its helper pods, and of jobs that name none.
#
#   podman build --tag registry.example.org/gpuslice:0.1.0 .
#
# BASE needs apt, with Node.js 18 or later among its packages.
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS build
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates
WORKDIR /src
COPY scripts/setup scripts/common.sh scripts/
COPY web/package.json web/package-lock.json web/
# scripts/setup would go on without the dashboard, and an image must not.
RUN scripts/setup && test -d web/node_modules/esbuild
COPY . .
RUN cmake -B build && cmake --build build --parallel "$(nproc)" && \
    DESTDIR=/staged cmake --install build --strip && \
    rm -r /staged/usr/local/lib/systemd /staged/usr/local/share

FROM ${BASE}
ARG DEBIAN_FRONTEND=noninteractive
# curl brings libcurl and OpenSSL. The other libraries are linked into the program.
RUN apt-get update && \
    apt-get install -y --no-install-recommends \
        ca-certificates curl python3 python3-venv python-is-python3 && \
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb && \
    groupadd --gid 65532 gpuslice && \
    useradd --uid 65532 --gid 65532 --no-log-init --create-home --shell /bin/bash gpuslice
COPY --from=build /staged/ /
RUN site=$(python3 -c 'import site; print(site.getsitepackages()[0])') && mkdir -p "$site" && \
    echo /usr/local/lib/gpuslice/python >"$site/gpuslice.pth" && \
    python3 -m compileall -q /usr/local/lib/gpuslice/python && \
    python3 -c 'import gpuslice' && gpuslice --version

# What NVIDIA's runtime is to mount, and where clusters without it mount the driver.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=/usr/local/bin:/usr/bin:/bin:/usr/local/nvidia/bin \
    LANG=C.UTF-8
# A number, so that a kubelet can tell that it is not root.
USER 65532:65532
WORKDIR /home/gpuslice
# No entrypoint, since a job's command would become its arguments.
CMD ["bash"]
