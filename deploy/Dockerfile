# From the repository's root: docker build -f deploy/Dockerfile --target cpu -t sonoeye-edge .

FROM python:3.11-slim-bookworm AS base
# Debian keeps only the current version of a package, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/sonoeye --create-home sonoeye
WORKDIR /usr/src/sonoeye-edge
COPY . .
RUN python -m venv /opt/sonoeye \
    && /opt/sonoeye/bin/pip install --no-cache-dir --constraint deploy/constraints.txt .
ENV PATH=/opt/sonoeye/bin:$PATH SONOEYE_DATA_DIR=/var/lib/sonoeye
VOLUME /var/lib/sonoeye
EXPOSE 11112 8080
HEALTHCHECK --start-period=10m CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/healthz')"]
ENTRYPOINT ["sonoeye-edge"]
CMD ["serve"]

# Run it with --gpus all: the host's driver is all that it needs of CUDA.
FROM base AS gpu
RUN /opt/sonoeye/bin/pip install --no-cache-dir --constraint deploy/constraints.txt ".[tensorrt-rtx]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001

FROM base AS cpu
USER 10001
