# docker build --tag REGISTRY/wattsweep:0.1.0 .
# Add `--build-arg CUDA=13` for that CUDA, or `CUDA=none` for a small image that runs no kernels.
FROM python:3.12-slim-bookworm AS build
ARG CUDA=12
WORKDIR /src
COPY constraints.txt pyproject.toml README.md LICENSE ./
COPY core core
COPY workloads workloads
COPY agents agents
COPY analysis analysis
COPY orchestrator orchestrator
RUN python -m venv /opt/wattsweep \
    && if [ "$CUDA" = none ]; then project=.; else project=".[cuda$CUDA]"; fi \
    && /opt/wattsweep/bin/pip install --no-cache-dir --constraint constraints.txt "$project"

FROM python:3.12-slim-bookworm
# Guards and workloads leave orphans, which tini reaps.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home wattsweep
COPY --from=build /opt/wattsweep /opt/wattsweep
# The base image drops the standard library's bytecode, and a read-only pod cannot make it again.
RUN python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
# NVIDIA's runtime mounts the driver; GKE puts it in /usr/local/nvidia. Which GPUs a container
# sees is for its starter to say, so NVIDIA_VISIBLE_DEVICES is not set.
ENV PATH=/opt/wattsweep/bin:/usr/local/bin:/usr/bin:/bin
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["tini", "--", "wattsweep"]
CMD ["--help"]
