FROM python:3.11-slim AS build
RUN python -m venv /opt/quantry
WORKDIR /source
COPY requirements/base.txt ./
RUN /opt/quantry/bin/pip install --no-cache-dir --requirement base.txt
COPY pyproject.toml README.md ./
COPY quantry quantry
COPY service service
COPY workers workers
RUN /opt/quantry/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
RUN useradd --create-home --uid 10001 quantry && install -d -o quantry -g quantry /data
COPY --from=build /opt/quantry /opt/quantry
# numba compiles the engine's loops on first use, and needs somewhere to keep them.
ENV PATH=/opt/quantry/bin:$PATH \
    NUMBA_CACHE_DIR=/home/quantry/.cache/numba \
    QUANTRY_STORAGE_URL=/data
USER 10001
WORKDIR /home/quantry
EXPOSE 8000
CMD ["quantry", "api", "--host", "0.0.0.0"]
