FROM python:3.12-slim AS build
RUN python -m venv /opt/faultledger
WORKDIR /source
COPY requirements.lock ./
RUN /opt/faultledger/bin/pip install --no-cache-dir --no-deps --require-hashes -r requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY migrations migrations
COPY service service
COPY workers workers
RUN /opt/faultledger/bin/pip install --no-cache-dir --no-deps .

FROM python:3.12-slim
COPY --from=build /opt/faultledger /opt/faultledger
RUN useradd --uid 10001 --create-home faultledger
USER 10001
ENV PATH=/opt/faultledger/bin:$PATH PYTHONUNBUFFERED=1
EXPOSE 8470
CMD ["faultledger", "serve", "--host", "0.0.0.0"]
