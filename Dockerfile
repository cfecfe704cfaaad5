# Any Debian-based image with Python 3.11 or newer will do.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
COPY pyproject.toml constraints.txt README.md /source/
COPY emr_reconciler /source/emr_reconciler
RUN python3 -m venv /opt/emr-reconciler \
    && /opt/emr-reconciler/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[notify]'

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git gpg openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home reconciler \
    && install -d -o reconciler /state
COPY --from=build /opt/emr-reconciler /opt/emr-reconciler
ENV PATH=/opt/emr-reconciler/bin:$PATH XDG_STATE_HOME=/state XDG_CACHE_HOME=/state/cache
USER 10001
VOLUME /state
ENTRYPOINT ["emr-reconciler"]
CMD ["--help"]
