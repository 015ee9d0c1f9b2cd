# docker build -f docker/Dockerfile --target cpu -t driftline:cpu .
# docker build -f docker/Dockerfile --target cuda -t driftline:cuda .

# Any image with Python 3.15 or newer as python3, and its venv module. The CUDA libraries come as wheels.
ARG BASE=python:3.15-slim

FROM ${BASE} AS base
ENV PATH=/opt/driftline/bin:$PATH \
    DRIFTLINE_CACHE_DIR=/var/cache/driftline \
    DRIFTLINE_DATA_DIR=/data \
    DRIFTLINE_HOST=0.0.0.0 \
    DRIFTLINE_PORT=8000
COPY . /opt/source
# The secrets are optional, for a network with its own package index or certificate authority. No layer keeps them.
RUN --mount=type=secret,id=pip-conf,target=/etc/pip.conf \
    --mount=type=secret,id=pip-cert \
    python3 -m venv /opt/driftline \
    && pip install --no-cache-dir --constraint /opt/source/constraints.txt /opt/source \
    && useradd --uid 10001 --user-group --create-home driftline \
    && install -d -o driftline -g driftline -m 700 /data \
    && install -d -m 1777 /var/cache/driftline \
    && install -m 644 /opt/source/docker/health.py /opt/driftline/
WORKDIR /home/driftline
EXPOSE 8000
VOLUME /data
# On another processor than the builder's, the first start compiles the kernels again; hence the long start period.
HEALTHCHECK --interval=15s --timeout=10s --start-period=20m CMD ["python3", "/opt/driftline/health.py"]
ENTRYPOINT ["driftline"]
CMD ["serve"]

FROM base AS cuda
RUN --mount=type=secret,id=pip-conf,target=/etc/pip.conf \
    --mount=type=secret,id=pip-cert \
    pip install --no-cache-dir --constraint /opt/source/constraints.txt '/opt/source[cuda]'
USER 10001:10001
# A100, H100 and H200. Any other GPU compiles its kernels at the first start.
ARG CUDA_ARCHS="sm_80 sm_90"
RUN for arch in ${CUDA_ARCHS}; do driftline compile --device cuda --arch "$arch" || exit; done
# Not auto: a container that was given no GPU should say so, and not go on with the CPU.
ENV DRIFTLINE_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM base AS cpu
USER 10001:10001
RUN driftline compile --device cpu
ENV DRIFTLINE_DEVICE=cpu
