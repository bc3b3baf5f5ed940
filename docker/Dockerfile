# Build from the root of the repository:
#   docker build -f docker/Dockerfile --target cpu -t fartensor:cpu .
#   docker build -f docker/Dockerfile --target cuda12 -t fartensor:cuda12 .

# Debian keeps only the newest version of a package, so a pin would break at each security update.
# hadolint global ignore=DL3008

FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3 tini \
    && rm -rf /var/lib/apt/lists/*


FROM base AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-pip \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv --without-pip /opt/fartensor
# As a variable, the constraint also holds where pip installs what builds the project.
ENV PIP_PYTHON=/opt/fartensor PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/locked.txt
WORKDIR /src
COPY pyproject.toml docker/locked.txt docker/requirements.py ./

# Dependencies have layers of their own, so that a change of code does not rebuild gigabytes.
FROM build AS cpu-dependencies
RUN python3 requirements.py jit > requirements.txt && pip install --requirement requirements.txt

FROM build AS cuda12-dependencies
RUN python3 requirements.py cuda12 jit > requirements.txt \
    && pip install --requirement requirements.txt

FROM build AS dask-dependencies
RUN python3 requirements.py dask jit > requirements.txt \
    && pip install --requirement requirements.txt

# Only this stage has a C compiler, and only what it installs under /staged leaves it.
FROM build AS project
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev python3-dev \
    && rm -rf /var/lib/apt/lists/*
COPY . .
RUN FARTENSOR_EXTENSIONS=required pip install --no-deps --no-warn-script-location --root /staged .


FROM base AS runtime
RUN groupadd --gid 10001 fartensor \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /var/cache/fartensor fartensor \
    && install --directory --owner 10001 --group 10001 \
        /var/cache/fartensor /var/lib/fartensor /var/lib/fartensor/certificate
COPY --chmod=555 docker/healthcheck.py /opt/healthcheck.py
# The container's own address means nothing outside it. `fartensor connect-info` finds the server
# through the state directory, so that is on the volume, which is writable whatever else is not.
ENV PATH=/opt/fartensor/bin:$PATH \
    FARTENSOR_HOST=0.0.0.0 \
    FARTENSOR_PUBLIC_HOST=localhost \
    FARTENSOR_DATA_DIR=/var/lib/fartensor \
    XDG_STATE_HOME=/var/lib/fartensor/state
VOLUME /var/lib/fartensor
# Kubernetes can enforce runAsNonRoot only if the user is a number.
USER 10001:10001
EXPOSE 7460 7461
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "/opt/healthcheck.py"]
# As process 1, the server would lose a SIGTERM that came before it had set its handler.
ENTRYPOINT ["tini", "--", "fartensor"]
CMD ["serve"]


FROM runtime AS cuda12
COPY --from=cuda12-dependencies /opt/fartensor /opt/fartensor
COPY --from=project /staged/opt/fartensor /opt/fartensor
# Some clusters, such as GKE, mount the driver in /usr/local/nvidia and do not run ldconfig.
ENV FARTENSOR_REQUIRE=cuda \
    CUPY_CACHE_DIR=/var/cache/fartensor/cupy \
    CUDA_CACHE_PATH=/var/cache/fartensor/cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# This needs no GPU. It fails the build unless CUDA's libraries load and NVRTC compiles a kernel.
RUN python -m fartensor_backends.cuda


# The server, Dask's scheduler and its workers all run from this one.
FROM runtime AS dask
COPY --from=dask-dependencies /opt/fartensor /opt/fartensor
COPY --from=project /staged/opt/fartensor /opt/fartensor


# The last stage is the default target.
FROM runtime AS cpu
COPY --from=cpu-dependencies /opt/fartensor /opt/fartensor
COPY --from=project /staged/opt/fartensor /opt/fartensor
