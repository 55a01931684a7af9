FROM python:3.11-slim AS build
COPY pyproject.toml README.md /source/
COPY streamdrift /source/streamdrift
ARG EXTRAS=""
RUN python -m venv /opt/streamdrift \
    && /opt/streamdrift/bin/pip install --no-cache-dir "/source${EXTRAS}"

FROM python:3.11-slim
COPY --from=build /opt/streamdrift /opt/streamdrift
ENV PATH=/opt/streamdrift/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home streamdrift && install -d -o streamdrift /monitor
USER 10001
WORKDIR /monitor
EXPOSE 6066
CMD ["streamdrift", "run", "monitor.yaml", "--http", "0.0.0.0:6066"]
