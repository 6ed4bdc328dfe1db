# Build from the repository's root: docker build -f deploy/Dockerfile -t fleetfeed .
# The base must be Debian-like, and have Python 3.10 or later with venv and its headers.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
RUN python3 -m venv /opt/fleetfeed
COPY . /source
# Such as arrow,s3,zstd.
ARG EXTRAS=
RUN /opt/fleetfeed/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}"

FROM ${BASE_IMAGE}
COPY --from=build /opt/fleetfeed /opt/fleetfeed
ENV PATH=/opt/fleetfeed/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home trainer
USER 10001
WORKDIR /work
CMD ["fleetfeed", "demo", "--trainer"]
