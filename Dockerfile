FROM python:3.11-slim AS wheel
WORKDIR /source
COPY pyproject.toml README.md ./
COPY quantry quantry
COPY service service
COPY workers workers
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels .

FROM python:3.11-slim AS base
RUN useradd --create-home --uid 10001 quantry && install -d -o quantry -g quantry /data /cache
RUN python -m venv /opt/quantry
ENV PATH=/opt/quantry/bin:$PATH \
    QUANTRY_CACHE_DIR=/cache \
    QUANTRY_STORAGE_URL=/data
WORKDIR /home/quantry

# CUDA, cuDNN and TensorRT come as wheels. The host's container runtime brings the driver.
FROM base AS gpu
COPY requirements/gpu.txt /opt/
COPY requirements/tensorrt.txt /opt/
RUN pip install --no-cache-dir --requirement /opt/gpu.txt
RUN pip install --no-cache-dir --no-deps --requirement /opt/tensorrt.txt
COPY --from=wheel /wheels /opt/wheels
RUN pip install --no-cache-dir --no-deps /opt/wheels/*.whl
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
CMD ["quantry", "worker", "--device", "cuda"]

# The last stage is the one that is built by default.
FROM base AS cpu
COPY requirements/base.txt /opt/
RUN pip install --no-cache-dir --requirement /opt/base.txt
COPY --from=wheel /wheels /opt/wheels
RUN pip install --no-cache-dir --no-deps /opt/wheels/*.whl
USER 10001
EXPOSE 8000
CMD ["quantry", "api", "--host", "0.0.0.0"]
