# The image of every ReproRelay service: docker build -f ops/Dockerfile .
ARG BASE_IMAGE=debian:12-slim
FROM ${BASE_IMAGE}

RUN (command -v git && python3 -c 'import ensurepip') || (apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git python3-venv && rm -rf /var/lib/apt/lists/*)
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
ENV PATH=/opt/relay/bin:$PATH VIRTUAL_ENV=/opt/relay UV_NO_CACHE=1
WORKDIR /opt/source
COPY pyproject.toml .
RUN python3 -m venv /opt/relay && pip install --no-cache-dir 'uv>=0.13,<0.14' \
 && uv --system-certs pip install --compile-bytecode --extra postgres -r pyproject.toml
COPY README.md LICENSE ./
COPY relay relay
COPY bots bots
RUN uv --system-certs pip install --no-deps . && python -m compileall -q /opt/relay/lib/*/site-packages/relay /opt/relay/lib/*/site-packages/bots
COPY ops/secrets.sh .

USER 65534:65534
ENV HOME=/tmp RELAY_HOME=/tmp/home RELAY_CACHE=/tmp/cache RELAY_USER=relay
WORKDIR /tmp
ENTRYPOINT ["relay"]
