# Build from the repository's root: docker build -f docker/Dockerfile -t vfl .
ARG RUST_IMAGE=rust:1.95-slim-bookworm
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${RUST_IMAGE} AS native
COPY native /native
# The module uses Python's stable ABI, so it builds without an interpreter.
# A RUST_IMAGE may bring it ready, as that of docker/with-module does.
RUN [ -e /_native.abi3.so ] || { \
        cd /native \
        && PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1 cargo build --quiet --release --locked \
        && mv target/release/lib_native.so /_native.abi3.so \
        && rm -rf target; \
    }

FROM ${PYTHON_IMAGE} AS source
COPY crypto/fastahe /opt/vfl/fastahe
COPY --from=native /_native.abi3.so /opt/vfl/fastahe/
COPY datasets/vfl_datasets /opt/vfl/vfl_datasets
COPY vfl /opt/vfl/vfl
RUN python3 -m compileall -q /opt/vfl

# Few steps follow the packages, because some storage drivers read the whole image at each.
FROM ${PYTHON_IMAGE}
RUN /usr/sbin/useradd --uid 10001 --no-create-home vfl && install --directory --mode 1777 /work
WORKDIR /work
VOLUME /work
ENTRYPOINT ["python", "-m", "vfl"]

COPY docker/requirements.py pyproject.toml /tmp/
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --quiet --no-cache-dir "tomli; python_version < '3.11'" \
    && /opt/venv/bin/python /tmp/requirements.py serve >/tmp/requirements.txt \
    && /opt/venv/bin/pip install --quiet --no-cache-dir -r /tmp/requirements.txt
# Extras of pyproject.toml, such as "baselines" for the backends phe and elgamal-bsgs.
ARG EXTRAS=
RUN [ -z "$EXTRAS" ] || { \
        /opt/venv/bin/python /tmp/requirements.py $EXTRAS >/tmp/requirements.txt \
        && /opt/venv/bin/pip install --quiet --no-cache-dir -r /tmp/requirements.txt; \
    }

COPY --from=source /opt/vfl /opt/vfl
ENV PATH=/opt/venv/bin:$PATH PYTHONPATH=/opt/vfl PYTHONSAFEPATH=1 HOME=/work
USER vfl
