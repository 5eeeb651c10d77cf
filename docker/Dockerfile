FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
# The kernels are compiled once, for any processor of this architecture.
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""
RUN python -m venv /opt/streamnb
RUN /opt/streamnb/bin/pip install --quiet --no-cache-dir --constraint constraints.txt ".[librdkafka]"
RUN /opt/streamnb/bin/python docker/compile_kernels.py

FROM python:3.12-slim
COPY --from=build /opt/streamnb /opt/streamnb
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES="" NUMBA_CACHE_LOCATOR_CLASSES=streamnb.jit.caching.ReadOnlyCache
ENV PATH=/opt/streamnb/bin:$PATH MPLCONFIGDIR=/tmp
USER 65534:65534
ENTRYPOINT ["streamnb"]
