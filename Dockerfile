# The pipeline. Models are served by the stock tensorflow/serving image: see deploy/compose.yaml.
#   docker build -t clicktide .
#   docker build -t clicktide:gpu --target gpu .

# Debian 13 has glibc 2.41. The ml-metadata and TFDV wheels need 2.39, and exist for x86-64 only.
FROM python:3.12-slim-trixie AS base
ENV PATH=/opt/clicktide/bin:$PATH

FROM base AS build-cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# pyfarmhash comes as C++ source.
RUN apt-get update && apt-get install --yes --no-install-recommends g++
RUN python -m venv /opt/clicktide
WORKDIR /source
COPY . .
# As constraints, the pins set every version and leave the development tools out.
RUN pip install --constraint requirements.txt .

FROM build-cpu AS build-gpu
RUN pip install --constraint requirements.txt ".[gpu]"

FROM base AS runtime
RUN useradd --uid 1000 --user-group clicktide && install -d -o clicktide -g clicktide /shop
# With these two the image also runs under a user id that it does not know.
ENV HOME=/tmp USER=clicktide
USER 1000:1000
WORKDIR /shop
ENTRYPOINT ["clicktide"]
CMD ["--help"]

# CUDA comes as wheels. The driver is the host's, through the NVIDIA Container Toolkit.
FROM runtime AS gpu
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# libtensorflow_framework 2.21 has the other CUDA wheels on its search path, and lacks this one.
ENV LD_LIBRARY_PATH=/opt/clicktide/lib/python3.12/site-packages/nvidia/cusolver/lib
COPY --from=build-gpu /opt/clicktide /opt/clicktide

FROM runtime AS cpu
COPY --from=build-cpu /opt/clicktide /opt/clicktide
